"""Draw the validation accuracy of every run, with and without the graph."""

import json
from pathlib import Path

import matplotlib.pyplot as plt

MODELS = {"gcn": ("With the graph", "tab:blue"), "mlp": ("Without it", "tab:orange")}

figure, panels = plt.subplots(1, 2, figsize=(7, 3), sharey=True, layout="constrained")
for panel, dataset in zip(panels, ("cora", "citeseer"), strict=True):
    for model, (label, colour) in MODELS.items():
        for index, path in enumerate(sorted(Path("runs").glob(f"{dataset}-{model}-*/scores.json"))):
            curve = [100 * value for value in json.loads(path.read_text())["validation"]]
            epochs = range(1, len(curve) + 1)
            panel.plot(epochs, curve, color=colour, alpha=0.5, linewidth=0.8, label=None if index else label)
    panel.set(title=dataset.capitalize(), xlabel="Epoch")
panels[0].set_ylabel("Validation accuracy (%)")
panels[0].legend(loc="lower right")
figure.savefig("curves.png", dpi=150)
