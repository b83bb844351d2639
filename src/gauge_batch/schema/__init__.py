"""Every column once: name, type, spellings, default, unit and help. Imports nothing else of ours."""
