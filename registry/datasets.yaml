# Each dataset's dossier, and its files. A hash is of the content as a workload sees it: decompressed.
datasets:
  fashion-mnist:
    title: Fashion-MNIST
    source: https://github.com/zalandoresearch/fashion-mnist
    attribution: &fashion-attribution >-
      Han Xiao, Kashif Rasul and Roland Vollgraf, Fashion-MNIST, 2017. Copyright 2017 Zalando SE.
    license: MIT
    license_text: &fashion-license |
      The MIT License (MIT) Copyright © 2017 Zalando SE, https://tech.zalando.com

      Permission is hereby granted, free of charge, to any person obtaining a copy of this software and
      associated documentation files (the “Software”), to deal in the Software without restriction,
      including without limitation the rights to use, copy, modify, merge, publish, distribute,
      sublicense, and/or sell copies of the Software, and to permit persons to whom the Software is
      furnished to do so, subject to the following conditions:

      The above copyright notice and this permission notice shall be included in all copies or substantial
      portions of the Software.

      THE SOFTWARE IS PROVIDED “AS IS”, WITHOUT WARRANTY OF ANY KIND, EXPRESS OR IMPLIED, INCLUDING BUT
      NOT LIMITED TO THE WARRANTIES OF MERCHANTABILITY, FITNESS FOR A PARTICULAR PURPOSE AND
      NONINFRINGEMENT. IN NO EVENT SHALL THE AUTHORS OR COPYRIGHT HOLDERS BE LIABLE FOR ANY CLAIM, DAMAGES
      OR OTHER LIABILITY, WHETHER IN AN ACTION OF CONTRACT, TORT OR OTHERWISE, ARISING FROM, OUT OF OR IN
      CONNECTION WITH THE SOFTWARE OR THE USE OR OTHER DEALINGS IN THE SOFTWARE.
    license_status: mit
    public_release_status: public-ok-with-attribution
    prepare: ../images/prepare/idx_images.py
    files:
      - name: train-images-idx3-ubyte
        sha256: "c59f468a2f672dc815687fe0f83887768d799fd8a3f3276145d20f83aa44d888"
        bytes: 47040016
        sources:
          - url: https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion/train-images-idx3-ubyte.gz
            unpack: gzip
            download_bytes: 26421880
      - name: train-labels-idx1-ubyte
        sha256: "bad3541b69d912435c50bb6ba87bec294ff4f6a2e1246121d8633921760443d9"
        bytes: 60008
        sources:
          - url: https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion/train-labels-idx1-ubyte.gz
            unpack: gzip
            download_bytes: 29515
      - name: t10k-images-idx3-ubyte
        sha256: "5b4141f0afbad91edebe8549f8fcffe087ea10ca49f1dbef5c9a5cd8815ce37b"
        bytes: 7840016
        sources:
          - url: https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion/t10k-images-idx3-ubyte.gz
            unpack: gzip
            download_bytes: 4422102
      - name: t10k-labels-idx1-ubyte
        sha256: "0402a96d92fd2663957122ceb108a494c5af83dab82d92729df917d7dec38c34"
        bytes: 10008
        sources:
          - url: https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion/t10k-labels-idx1-ubyte.gz
            unpack: gzip
            download_bytes: 5148

  fashion-mnist-micro:
    title: Fashion-MNIST micro-shard
    source: https://github.com/zalandoresearch/fashion-mnist
    attribution: *fashion-attribution
    license: MIT
    license_text: *fashion-license
    license_status: mit
    public_release_status: public-ok-with-attribution
    derivation: >-
      The first 1,536 training and the first 500 test examples of fashion-mnist, unchanged, with the count
      in each IDX header corrected. It checks a setup, and its scores say nothing of the whole dataset.
    path: data/fashion-mnist-micro
    prepare: ../images/prepare/idx_images.py
    files:
      - name: train-images-idx3-ubyte
        sha256: "373d747c3d734fa9d2d47d754c8b7b4ed96f0e29d75a493b25e24cb34e8c200e"
        bytes: 1204240
      - name: train-labels-idx1-ubyte
        sha256: "6aa070fa69a6be7b64cb4075398766be1d14f06e2ae55f003149d9a22ecb5665"
        bytes: 1544
      - name: t10k-images-idx3-ubyte
        sha256: "c9bd0ed7148856eb2287d902861921296d6c36d95a5113341a35554343e84123"
        bytes: 392016
      - name: t10k-labels-idx1-ubyte
        sha256: "9f5f7b9143df7bffff73a8bf7d8a53545dbf787f86e5e195c64401d2c6f8f372"
        bytes: 508

  mnist:
    title: MNIST handwritten digits
    source: http://yann.lecun.com/exdb/mnist/
    attribution: Yann LeCun and Corinna Cortes, the MNIST database of handwritten digits.
    license: CC-BY-SA-3.0
    license_text: >-
      Licensed under Creative Commons Attribution-ShareAlike 3.0,
      https://creativecommons.org/licenses/by-sa/3.0/
    license_status: cc-by-sa-3.0
    public_release_status: public-ok-with-attribution
    prepare: ../images/prepare/idx_images.py
    files:
      - name: train-images-idx3-ubyte
        sha256: "ba891046e6505d7aadcbbe25680a0738ad16aec93bde7f9b65e87a2fc25776db"
        bytes: 47040016
        sources:
          - url: https://ossci-datasets.s3.amazonaws.com/mnist/train-images-idx3-ubyte.gz
            unpack: gzip
            download_bytes: 9912422
          - url: https://storage.googleapis.com/cvdf-datasets/mnist/train-images-idx3-ubyte.gz
            unpack: gzip
            download_bytes: 9912422
      - name: train-labels-idx1-ubyte
        sha256: "65a50cbbf4e906d70832878ad85ccda5333a97f0f4c3dd2ef09a8a9eef7101c5"
        bytes: 60008
        sources:
          - url: https://ossci-datasets.s3.amazonaws.com/mnist/train-labels-idx1-ubyte.gz
            unpack: gzip
            download_bytes: 28881
          - url: https://storage.googleapis.com/cvdf-datasets/mnist/train-labels-idx1-ubyte.gz
            unpack: gzip
            download_bytes: 28881
      - name: t10k-images-idx3-ubyte
        sha256: "0fa7898d509279e482958e8ce81c8e77db3f2f8254e26661ceb7762c4d494ce7"
        bytes: 7840016
        sources:
          - url: https://ossci-datasets.s3.amazonaws.com/mnist/t10k-images-idx3-ubyte.gz
            unpack: gzip
            download_bytes: 1648877
          - url: https://storage.googleapis.com/cvdf-datasets/mnist/t10k-images-idx3-ubyte.gz
            unpack: gzip
            download_bytes: 1648877
      - name: t10k-labels-idx1-ubyte
        sha256: "ff7bcfd416de33731a308c3f266cc351222c34898ecbeaf847f06e48f7ec33f2"
        bytes: 10008
        sources:
          - url: https://ossci-datasets.s3.amazonaws.com/mnist/t10k-labels-idx1-ubyte.gz
            unpack: gzip
            download_bytes: 4542
          - url: https://storage.googleapis.com/cvdf-datasets/mnist/t10k-labels-idx1-ubyte.gz
            unpack: gzip
            download_bytes: 4542

  movielens-100k:
    title: MovieLens 100K
    source: https://grouplens.org/datasets/movielens/100k/
    attribution: >-
      F. Maxwell Harper and Joseph A. Konstan, The MovieLens Datasets: History and Context, 2015.
      GroupLens Research, University of Minnesota.
    license: GroupLens terms, for research use with no redistribution
    license_status: noncommercial-research-education
    public_release_status: restricted-needs-approval
    fetch_policy: >-
      Each user fetches it from GroupLens, or supplies their own copy through a mirror. It is never bundled
      or packaged. A public score on it needs an explicit approval, and none is recorded.
    prepare: ../images/prepare/ratings.py
    files:
      - name: u.data
        sha256: "06416e597f82b7342361e41163890c81036900f418ad91315590814211dca490"
        bytes: 1979173
        sources:
          - url: https://files.grouplens.org/datasets/movielens/ml-100k/u.data
            download_bytes: 1979173
          - url: https://files.grouplens.org/datasets/movielens/ml-100k.zip
            unpack: zip
            member: ml-100k/u.data

  ratings-synthetic:
    title: Synthetic ratings
    source: registry/data/ratings-synthetic.py
    attribution: Generated for this project.
    license: Apache-2.0
    license_status: bundled-project-asset
    public_release_status: public-ok-bundled
    derivation: >-
      2,500 made-up ratings of 80 items by 50 users, printed by the source script from a fixed seed. They
      have MovieLens's layout and none of its data.
    path: data/ratings-synthetic
    prepare: ../images/prepare/ratings.py
    files:
      - name: ratings.tsv
        sha256: "110d348bd9d4735f561daf1d8c847a0931d4e6980df3b441b1ebc108e313aa0e"
        bytes: 30653

  cifar100:
    title: CIFAR-100
    source: https://www.cs.toronto.edu/~kriz/cifar.html
    attribution: Alex Krizhevsky, Learning Multiple Layers of Features from Tiny Images, 2009.
    license: None is stated; the source asks for a citation
    license_status: source-citation-no-license
    public_release_status: needs-release-decision
    fetch_policy: >-
      Each user fetches it from its source. It is never bundled or packaged, and carries no public score
      until its terms are resolved.
    prepare: ../images/prepare/cifar100.py
    files:
      - name: cifar-100-python.tar.gz
        sha256: "85cd44d02ba6437773c5bbd22e183051d648de2e7d6b014e1ef29b855ba677a7"
        bytes: 169001437
        sources:
          - url: https://www.cs.toronto.edu/~kriz/cifar-100-python.tar.gz
            download_bytes: 169001437

  tinyshakespeare:
    title: Tiny Shakespeare
    source: https://www.gutenberg.org/ebooks/100
    attribution: William Shakespeare, The Complete Works, from Project Gutenberg eBook 100.
    license: Public domain in the United States
    license_status: public-domain-us
    public_release_status: public-ok-fetch-only
    fetch_policy: >-
      Each user fetches the book and cuts the excerpt locally. No copy of it goes into this project or a
      package. Outside the United States, check local law first.
    derivation: >-
      Decode eBook 100 as UTF-8, turn line ends into LF, and take 1,000,000 characters from the first "From
      fairest creatures". Only the excerpt is pinned, as Project Gutenberg rewrites the book's header; the
      editions of 2024-10-29 and 2025-08-24 give the same one. It is not the file of this name that
      char-rnn and nanoGPT use, so losses do not compare with theirs.
    prepare: ../images/prepare/characters.py
    files:
      - name: input.txt
        sha256: "094c1f32c7a4db8f0340fb03525e8368f841e868e655d7bde7f83eaa7b2c71f0"
        bytes: 1012756
        excerpt: {start: From fairest creatures, characters: 1000000}
        sources:
          - url: https://www.gutenberg.org/cache/epub/100/pg100.txt
            download_bytes: 5638525
          # The 2025 edition at a fixed commit, for when the book changes upstream.
          - url: https://raw.githubusercontent.com/pointlander/roboto/07335cb3c0c8847db923d65670f1ac2c21b419eb/books/100.txt.utf-8.bz2
            unpack: bzip2

  prompt-suite-local:
    title: Local prompt suite
    source: registry/data/prompt-suite-local
    attribution: &prompt-suite-attribution Model-written for this project.
    license: Apache-2.0
    license_status: bundled-project-asset
    public_release_status: public-ok-bundled
    derivation: >-
      64 short prompts, 16 passages and 12 invented notes, all model-written. Preparing it computes 36
      arithmetic tasks from the notes. It gives a fixed load, and is no test of knowledge.
    path: data/prompt-suite-local
    prepare: ../images/prepare/prompt_suite.py
    files:
      - name: prompts.txt
        sha256: "6f007c3c67b5015d450f31e13070b8d39b88039cac52f7d6bb534c17f08aff5e"
        bytes: 1873
      - name: passages.txt
        sha256: "d3b1aaf2eb47129b7c443127ce46b6c160206c65e925592ef0553a1b9abf56db"
        bytes: 4631
      - name: notes.txt
        sha256: "d66851b79ec4e373366985cff4f646b6973536a86a14df67e9da1273f2863458"
        bytes: 310

  prompt-suite-text:
    title: The prompt suite as a tiny text
    source: registry/data/prompt-suite-local
    attribution: *prompt-suite-attribution
    license: Apache-2.0
    license_status: bundled-project-asset
    public_release_status: public-ok-bundled
    derivation: >-
      The model-written passages and prompts of prompt-suite-local, joined into one text of 6,504
      characters. It checks a setup, and its losses say nothing of tinyshakespeare.
    path: data/prompt-suite-local
    prepare: ../images/prepare/characters.py
    files:
      - name: passages.txt
        sha256: "d3b1aaf2eb47129b7c443127ce46b6c160206c65e925592ef0553a1b9abf56db"
        bytes: 4631
      - name: prompts.txt
        sha256: "6f007c3c67b5015d450f31e13070b8d39b88039cac52f7d6bb534c17f08aff5e"
        bytes: 1873

  prompt-suite-json:
    title: The prompt suite's tasks as a tiny text
    source: registry/data/prompt-suite-local
    attribution: *prompt-suite-attribution
    license: Apache-2.0
    license_status: bundled-project-asset
    public_release_status: public-ok-bundled
    derivation: >-
      Eight model-written tasks about the notes of prompt-suite-local, read as 773 characters of JSON: a kind
      of text that a model trained on prompt-suite-text has never seen.
    path: data/prompt-suite-local
    prepare: ../images/prepare/characters.py
    files:
      - name: tasks.jsonl
        sha256: "5909bb3eab1a7ce18c2e458968f82ec4c198ea3ea54fd76992f3245def405b3e"
        bytes: 773

  smollm2-135m-instruct:
    kind: model
    title: SmolLM2-135M-Instruct
    source: https://huggingface.co/HuggingFaceTB/SmolLM2-135M-Instruct
    attribution: Hugging Face, SmolLM2-135M-Instruct, revision 12fd25f77366fa6b3b4b768ec3050bf629380bac.
    license: Apache-2.0
    license_text: Licensed under the Apache License, Version 2.0, https://www.apache.org/licenses/LICENSE-2.0
    license_status: apache-2.0
    public_release_status: public-ok-with-attribution
    files:
      - name: config.json
        sha256: "8eb740e8bbe4cff95ea7b4588d17a2432deb16e8075bc5828ff7ba9be94d982a"
        bytes: 861
        sources:
          - url: https://huggingface.co/HuggingFaceTB/SmolLM2-135M-Instruct/resolve/12fd25f77366fa6b3b4b768ec3050bf629380bac/config.json
            download_bytes: 861
      - name: model.safetensors
        sha256: "5af571cbf074e6d21a03528d2330792e532ca608f24ac70a143f6b369968ab8c"
        bytes: 269060552
        sources:
          - url: https://huggingface.co/HuggingFaceTB/SmolLM2-135M-Instruct/resolve/12fd25f77366fa6b3b4b768ec3050bf629380bac/model.safetensors
            download_bytes: 269060552
      - name: tokenizer.json
        sha256: "9ca9acddb6525a194ec8ac7a87f24fbba7232a9a15ffa1af0c1224fcd888e47c"
        bytes: 2104556
        sources:
          - url: https://huggingface.co/HuggingFaceTB/SmolLM2-135M-Instruct/resolve/12fd25f77366fa6b3b4b768ec3050bf629380bac/tokenizer.json
            download_bytes: 2104556
      - name: tokenizer_config.json
        sha256: "4ec77d44f62efeb38d7e044a1db318f6a939438425312dfa333b8382dbad98df"
        bytes: 3764
        sources:
          - url: https://huggingface.co/HuggingFaceTB/SmolLM2-135M-Instruct/resolve/12fd25f77366fa6b3b4b768ec3050bf629380bac/tokenizer_config.json
            download_bytes: 3764
