# The suite's two texts without their `prepare` script, which is a stage here.
datasets:
  tinyshakespeare:
    title: Tiny Shakespeare
    source: https://www.gutenberg.org/ebooks/100
    attribution: William Shakespeare, The Complete Works, from Project Gutenberg eBook 100.
    license: Public domain in the United States
    public_release_status: public-ok-fetch-only
    files:
      - name: input.txt
        sha256: "094c1f32c7a4db8f0340fb03525e8368f841e868e655d7bde7f83eaa7b2c71f0"
        bytes: 1012756
        excerpt: {start: From fairest creatures, characters: 1000000}
        sources:
          - url: https://www.gutenberg.org/cache/epub/100/pg100.txt
          - url: https://raw.githubusercontent.com/pointlander/roboto/07335cb3c0c8847db923d65670f1ac2c21b419eb/books/100.txt.utf-8.bz2
            unpack: bzip2

  prompt-suite-text:
    title: The prompt suite as a tiny text
    license: Apache-2.0
    public_release_status: public-ok-bundled
    path: ../../registry/data/prompt-suite-local
    files:
      - name: passages.txt
        sha256: "d3b1aaf2eb47129b7c443127ce46b6c160206c65e925592ef0553a1b9abf56db"
        bytes: 4631
      - name: prompts.txt
        sha256: "6f007c3c67b5015d450f31e13070b8d39b88039cac52f7d6bb534c17f08aff5e"
        bytes: 1873
