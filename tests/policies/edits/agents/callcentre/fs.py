from pathlib import Path
class Workspace:
    def __init__(self, root):
        self.root = Path(root)
    def _inside(self, p):
        full = (self.root / p).resolve()
        if not full.is_relative_to(self.root):
            raise ValueError("outside")
        return full
    def read(self, p):
        return self._inside(p).read_text()[:1000]
