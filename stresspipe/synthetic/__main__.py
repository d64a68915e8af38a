"""Write a synthetic study: python -m stresspipe.synthetic kemophone DIR people=12 worn=0.1"""

import argparse
from pathlib import Path

from stresspipe.errors import UserError, format_error
from stresspipe.synthetic.demo import Demo
from stresspipe.synthetic.kemophone import KEmoPhone
from stresspipe.synthetic.tesserae import Tesserae
from stresspipe.utils.instantiation import instantiate

_GENERATORS = {"demo": Demo, "kemophone": KEmoPhone, "tesserae": Tesserae}


def main() -> None:
    """Write the dataset that the command line names, to a new or empty directory."""
    parser = argparse.ArgumentParser("python -m stresspipe.synthetic", description=__doc__)
    parser.add_argument("dataset", choices=_GENERATORS)
    parser.add_argument("directory", type=Path)
    parser.add_argument("overrides", nargs="*", metavar="key=value")
    arguments = parser.parse_args()
    try:
        if arguments.directory.exists() and any(arguments.directory.iterdir()):
            raise UserError(f"The directory {arguments.directory} is not empty. Choose a new or empty one.")
        params = dict(override.partition("=")[::2] for override in arguments.overrides)
        instantiate(params, "", _GENERATORS[arguments.dataset]).write(arguments.directory)
    except (UserError, OSError) as error:
        parser.exit(1, f"Error: {format_error(error)}\n")


if __name__ == "__main__":
    main()
