"""What the guard of an existing cluster runs. Stored Pulumi states name this module, so it must stay here."""

import json
import os
import sys
from pathlib import Path

from testbed.clients import tools
from testbed.clusters.existing import Existing
from testbed.core.errors import Failure
from testbed.state.environment import Environment
from testbed.state.records import Inheritance, Location


def _restore(environment: Environment, location: Location, environment_id: str) -> None:
    """The record is lost, damaged or on another machine. An older format's state has no ID."""
    environment.begin()
    (environment.folder / "cluster.json").unlink(missing_ok=True)
    with environment.changing() as record:
        record.id, record.driver, record.location = environment_id, "existing", location
        record.inheritance = None if environment_id else Inheritance()


def main() -> None:
    given = json.loads(os.environ["GUARD_ORDER"])
    environment = Environment(given.pop("stack"), given.pop("cluster"), Path(given.pop("home")))
    os.environ["TESTBED_HOME"] = str(environment.home)
    tools.extend_path()
    try:
        if not environment.readable_record.location:
            _restore(environment, Location(**given), os.environ.get("GUARD_ID", ""))
        Existing(environment).remove(lambda text: print(text, file=sys.stderr))
    except Failure as error:
        sys.exit(f"Something of {environment.stack} may be left. {error}")


if __name__ == "__main__":
    main()
