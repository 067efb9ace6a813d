website:
  sidebar:
    collapse-level: 2
    contents:
      - index.ipynb
      - section: Chapters
        contents:
          - 03_segmentation.ipynb
          - 04_buffers.ipynb
          - 05_losses.ipynb
          - 08_trainer.ipynb
      - section: Experiments
        contents:
          - 10_train.ipynb
          - 11_evaluate.ipynb
          - 12_compare.ipynb
      - section: Evaluations
        contents:
          - 20_afc.ipynb
          - 21_matching.ipynb
          - 22_probes.ipynb
          - 23_phrases.ipynb
          - 24_devbench.ipynb
          - 25_retrieval.ipynb
          - 26_gradcam.ipynb
          - 27_detection.ipynb
          - 28_development.ipynb
      - section: Guides
        contents:
          - guides/your_data.ipynb
          - guides/papers.ipynb
          - guides/results.ipynb
          - guides/plus_results.ipynb
          - guides/own_method.ipynb
          - guides/speed.ipynb
          - guides/cluster.ipynb
          - guides/formats.ipynb
          - guides/privacy.ipynb
          - guides/options.ipynb
          - guides/interface.ipynb
      - section: Source
        contents:
          - auto: api
