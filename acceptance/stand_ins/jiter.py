"""Where jiter is not installed, the acceptance run parses annotations with the standard library."""

import json

from_json = json.loads
