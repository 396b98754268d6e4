"""Python imports this as it starts. It loads lab's hook, and then the sitecustomize that it hides."""

import os
import sys


def load_the_hidden_one() -> None:
    here = os.path.dirname(os.path.abspath(__file__))
    own = sys.modules.pop(__name__)
    sys.path[:] = [folder for folder in sys.path if folder != here]
    try:
        __import__(__name__)
    except ModuleNotFoundError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, own)


if sys.version_info >= (3, 10):  # noqa: UP036 - the tests may start any Python
    import lab_hook

    lab_hook.install()
load_the_hidden_one()
