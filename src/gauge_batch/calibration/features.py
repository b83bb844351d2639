"""What makes two runs alike."""

# What is left of the likeness where two runs differ in a word, or by a factor of e in a size.
SETUP = {"framework": 0.6, "tuning": 0.6, "objective": 0.4}
WORDS = {"precision": 0.6, "method": 0.7, "draft_tokens": 0.6, "parameters": 0.75}
SIZES = {"active_parameters": 0.65, "sequence_length": 0.85, "output_length": 0.9, "batch_size": 0.85, "gpus": 0.8}
FEATURES = ("gpu", "generation", *SETUP, *WORDS, *SIZES)
