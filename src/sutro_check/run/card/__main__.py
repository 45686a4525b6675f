"""`python -m sutro_check.run.card [--no-sandbox]`: check in seconds that a host can run kernels."""

import sys

from sutro_check.errors import UnavailableError
from sutro_check.run import card
from sutro_check.run.limits import Allowance

try:
    if reason := card.why_no_card():
        raise UnavailableError(reason)
    card.require_working(Allowance(sandbox="--no-sandbox" not in sys.argv))
except UnavailableError as error:
    print(error, file=sys.stderr)
    sys.exit(3)
print("{} ({}) runs torch's and Triton's kernels.".format(*card.identity()))
