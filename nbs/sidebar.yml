website:
  sidebar:
    - title: Tutorial
      style: floating
      contents:
        - section: The methods
          contents:
            - 00_problem.ipynb
            - 01_cvcl.ipynb
            - 02_one_pass.ipynb
            - 03_segmentation.ipynb
            - 04_buffers.ipynb
            - 05_losses.ipynb
            - 06_storyboard.ipynb
            - 07_babycl.ipynb
            - 08_trainer.ipynb
            - 09_plus.ipynb
        - section: Experiments
          contents:
            - 10_train.ipynb
            - 11_evaluate.ipynb
            - 12_compare.ipynb
            - 13_study.ipynb
            - 14_speech.ipynb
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
            - 29_words.ipynb
            - 30_lab.ipynb
    - title: Guides
      style: floating
      contents:
        - guides/your_data.ipynb
        - guides/no_transcripts.ipynb
        - guides/report.ipynb
        - guides/experiment.ipynb
        - guides/privacy.ipynb
        - guides/explorer.ipynb
        - guides/own_method.ipynb
        - guides/other_models.ipynb
        - guides/cluster.ipynb
        - guides/which_method.ipynb
        - guides/results.ipynb
        - guides/speed.ipynb
    - title: Reference
      style: floating
      collapse-level: 1
      contents:
        - reference/options.ipynb
        - reference/commands.ipynb
        - reference/python.ipynb
        - reference/formats.ipynb
        - reference/papers.ipynb
        - reference/glossary.ipynb
        - section: Source
          contents:
            - auto: api
