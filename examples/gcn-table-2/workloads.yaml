workloads:
  gcn:
    title: Table 2 of Kipf and Welling's graph convolutional networks
    environment: requirements.txt
    datasets: [cora, citeseer]
    profiles:
      min: &paper {data_mode: real, threads: 1}  # it is small enough to run in full at either profile
      max: *paper
    stages:
      load:
        foreach: {dataset: [cora, citeseer]}
        code: [load.py]
        command: python load.py {dataset}
        outputs: ["graphs/{dataset}.npz"]
      train:
        foreach: {dataset: [cora, citeseer], model: [gcn, mlp], seed: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]}
        needs: [load]
        same: [dataset]
        code: [train.py]
        datasets: []
        command: python train.py {dataset} {model} {seed}
        outputs: ["runs/{dataset}-{model}-{seed}"]
        metrics:
          accuracy: {scorer: json, file: "runs/{dataset}-{model}-{seed}/scores.json", key: test_accuracy, tolerance: 0.01}
      plot:
        needs: [train]
        environment: plot-requirements.txt
        code: [plot.py]
        datasets: []
        command: python plot.py
        outputs: [curves.png]
    deterministic: [graphs, runs]
    claims:
      cora: {at: Table 2, metric: accuracy, of: {dataset: cora, model: gcn}, is: 81.5%, within: 1%}
      citeseer: {at: Table 2, metric: accuracy, of: {dataset: citeseer, model: gcn}, is: 70.3%, within: 1%}
      graph-helps: {at: Table 3, metric: accuracy, of: {dataset: cora, model: gcn}, above: {model: mlp}}
      curves: {at: This example's figure, output: curves.png}
