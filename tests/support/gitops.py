import yaml
from click.testing import CliRunner

from rolloutweb.cli import main


def printed(*args):
    result = CliRunner().invoke(main, ["gitops", *args])
    assert result.exit_code == 0, result.output
    return list(yaml.safe_load_all(result.output))
