"""`retina-sim validate`: a circuit's scores in published experiments."""

import argparse
from pathlib import Path

from retina_sim.cli.options import add_circuit_options, build_circuit, get_specified_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_circuit_options(parser, "mouse_retina")
    parser.add_argument(
        "--entry",
        nargs="+",
        action="extend",
        metavar="NUMBER|NAME|ROLE",
        help="only these entries, such as 26, dsgc_bar, fit or predict (default: all)",
    )
    parser.add_argument("--out", type=Path, metavar="DIRECTORY", help="directory for scores.csv and report.html")
    parser.add_argument(
        "--trials", dest="trial_count", type=int, metavar="N", help="repeats of each condition (default: 3)"
    )
    parser.add_argument("--seed", type=int, help="selects the circuit's noise (default: 0)")


def run(arguments: argparse.Namespace) -> None:
    from retina_sim.io.paths import reserve_outputs
    from retina_sim.studies.experiments.report import OUTPUT_FILE_NAMES, save_experiment_report
    from retina_sim.studies.experiments.scoring import score_experiments
    from retina_sim.studies.experiments.summaries import describe_totals, summarize_entries

    options = get_specified_options(arguments, ("trial_count", "seed"))
    if arguments.out:
        with reserve_outputs(*(arguments.out / name for name in OUTPUT_FILE_NAMES)):
            table = save_experiment_report(build_circuit(arguments), arguments.out, arguments.entry, **options)
    else:
        table = score_experiments(build_circuit(arguments), arguments.entry, **options)
    name_width = table["name"].str.len().max()
    for row in summarize_entries(table).itertuples():
        detail = row.reason or f"{row.pass_count} of {row.value_count} values pass"
        print(f"{row.number:>2}  {row.name:<{name_width}}  {row.role:<7}  {row.verdict}: {detail}")
    print(*describe_totals(table), sep="\n")
    if arguments.out:
        print(f"Wrote {', '.join(OUTPUT_FILE_NAMES)} in {arguments.out}")
