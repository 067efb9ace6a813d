website:
  sidebar:
    collapse-level: 2
    contents:
      - section: Start here
        contents:
          - index.ipynb
          - 43_your_data.ipynb
      - section: Chapters
        contents:
          - section: Speech
            contents:
              - 00_core.ipynb
              - 00a_utterances.ipynb
              - 00b_subtitles.ipynb
              - 00c_sheets.ipynb
              - 00d_tables.ipynb
              - 00e_machines.ipynb
              - 00f_annotations.ipynb
              - 00g_transcripts.ipynb
              - 00h_words.ipynb
          - section: Video
            contents:
              - 01_framing.ipynb
              - 01a_video.ipynb
              - 01b_stills.ipynb
              - 01c_streams.ipynb
              - 01d_chronology.ipynb
              - 01e_manifest.ipynb
              - 01f_survey.ipynb
              - 01g_pairing.ipynb
              - 01h_transcribe.ipynb
              - 01i_decoding.ipynb
              - 01j_aligning.ipynb
              - 01k_summary.ipynb
              - 01l_prepare.ipynb
          - section: The playroom, and streams
            contents:
              - 02_toys.ipynb
              - 02a_playroom.ipynb
              - 02b_sources.ipynb
              - 02c_selection.ipynb
              - 02d_moments.ipynb
          - section: Events
            contents:
              - 03_segmentation.ipynb
              - 03a_events.ipynb
          - section: Memory
            contents:
              - 04_buffers.ipynb
              - 04a_store.ipynb
              - 04b_memory.ipynb
              - 04c_policies.ipynb
              - 04d_storyboard.ipynb
              - 04e_devices.ipynb
              - 04f_team.ipynb
              - 04g_album.ipynb
              - 04h_keeping.ipynb
          - section: The network
            contents:
              - 05_augment.ipynb
              - 05a_text.ipynb
              - 05b_trunks.ipynb
              - 05c_loading.ipynb
              - 06_models.ipynb
          - section: Losses and settings
            contents:
              - 07_losses.ipynb
              - 07a_objectives.ipynb
              - 07b_rivals.ipynb
              - 07c_optim.ipynb
              - 07d_presets.ipynb
              - 08_config.ipynb
              - 08a_cadence.ipynb
              - 08b_network.ipynb
          - section: The loop and the methods
            contents:
              - 09_trainer.ipynb
              - 09a_runs.ipynb
              - 09b_starting.ipynb
              - 09c_assembly.ipynb
              - 09d_word_methods.ipynb
              - 09e_sight_methods.ipynb
              - 09f_plus.ipynb
              - 09g_methods.ipynb
              - 09h_resume.ipynb
      - section: Experiments
        contents:
          - 10_train.ipynb
          - 11_evaluate.ipynb
          - 12_compare.ipynb
      - section: Evaluations
        contents:
          - section: Words
            contents:
              - 20_trials.ipynb
              - 20a_afc.ipynb
              - 20b_matching.ipynb
              - 20c_candidates.ipynb
              - 20d_counterparts.ipynb
              - 20e_standins.ipynb
          - section: Features
            contents:
              - 21_classes.ipynb
              - 21a_probes.ipynb
              - 21b_linear.ipynb
          - section: Phrases
            contents:
              - 22_choices.ipynb
              - 22a_phrases.ipynb
              - 22b_devbench.ipynb
          - section: Looking inside
            contents:
              - 23_retrieval.ipynb
              - 23a_export.ipynb
              - 24_boxes.ipynb
              - 24a_gradcam.ipynb
              - 25_detection.ipynb
              - 26_development.ipynb
      - section: Tools
        contents:
          - section: Pictures
            contents:
              - 30_plots.ipynb
              - 30a_reports.ipynb
              - 30b_figures.ipynb
          - section: Running
            contents:
              - 31_callbacks.ipynb
              - 31a_monitors.ipynb
              - 31b_forecast.ipynb
              - 32_experiment.ipynb
              - 32a_evaluation.ipynb
              - 32b_parameters.ipynb
              - 33_demo.ipynb
          - section: Comparing
            contents:
              - 34_settings.ipynb
              - 34a_published.ipynb
              - 34b_sweeps.ipynb
              - 34c_intervals.ipynb
              - 34d_marking.ipynb
              - 34e_jobs.ipynb
              - 34f_comparing.ipynb
          - section: Exploring and timing
            contents:
              - 35_explore.ipynb
              - 36_timing.ipynb
              - 36a_bench_views.ipynb
              - 36b_bench_training.ipynb
              - 36c_bench_parts.ipynb
              - 36d_bench_scale.ipynb
              - 36e_bench.ipynb
          - section: Learning without end
            contents:
              - 37_learner.ipynb
              - 37a_follow.ipynb
          - section: Handing over
            contents:
              - 38_sharing.ipynb
              - 38a_handouts.ipynb
              - 39_cli.ipynb
      - section: Guides
        contents:
          - 40_papers.ipynb
          - 41_results.ipynb
          - 41a_plus_results.ipynb
          - 42_extending.ipynb
          - 44_speed.ipynb
          - 45_cluster.ipynb
          - 46_formats.ipynb
          - 47_privacy.ipynb
          - 48_options.ipynb
          - 49_interface.ipynb
