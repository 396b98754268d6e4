"""What src/hook/install.rs has put beside the hook."""

import json
from pathlib import Path
from typing import Any

FOLDER = Path(__file__).parents[2]
SETTINGS: dict[str, Any] = json.loads((FOLDER / "settings.json").read_text(encoding="utf-8"))
