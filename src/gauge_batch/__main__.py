from gauge_batch.cli import main

main(prog_name="gauge-batch")
