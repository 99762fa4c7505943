"""Start this package under a name of its own, since Reharness is not installed beside the agent."""

import importlib.util
import sys

if __name__ == "__main__":
    spec = importlib.util.spec_from_file_location("_reharness", sys.path.pop(0) + "/__init__.py")
    assert spec
    sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    importlib.import_module("_reharness.confine.reaper").main(int(sys.argv[1]), sys.argv[2])
