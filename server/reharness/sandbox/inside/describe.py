"""Print where this interpreter keeps its code."""

import json
import site
import sys

if __name__ == "__main__":
    del sys.path[0]
    vars(site)["execsitecustomize"] = lambda: None  # it could be the agent's, and nothing is confined yet
    site.main()
    finders = [module for name, module in sys.modules.items() if name.startswith("__editable__")]
    facts = {
        "version": sys.version_info[:2],
        "prefixes": [sys.prefix, sys.base_prefix],
        "sites": site.getsitepackages(),
        "path": sys.path,
        "packages": [path for finder in finders for path in getattr(finder, "MAPPING", {}).values()],
    }
    print("\n" + json.dumps(facts))
