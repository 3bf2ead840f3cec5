"""annotate on a distribution's kernel, with no debug package."""
import re

import pytest
from harness.guest import FOR_EMULATION


@pytest.mark.usually_on("6.1")
def test_a_modules_code_is_shown_and_members_see_no_address(guest):
    guest.start_profd(config="budget = off\n" + FOR_EMULATION)
    guest.sh("id member || useradd -M -G profd member")
    writes = "timeout 3 sh -c 'while :; do echo x >/var/tmp/f; done' || :"
    guest.wait_until(lambda: guest.sh(writes) and guest.json("top", "--dso", "[ext4]")["rows"])
    for dso in ("[ext4]", "[kernel]"):
        symbol = guest.json("top", "--dso", dso)["rows"][0]["symbol"]
        mine = guest.json("annotate", symbol, "--in", dso)["rows"]
        assert sum(row["samples"] for row in mine) > 0 and any(row["text"].startswith(("ret", "jmp")) for row in mine)
        theirs = guest.ctl("annotate", symbol, "--in", dso, user="member").stdout
        assert not re.search(r"0xffff(ffff[89a-e]|[89a-e])[0-9a-f]{7}|-0x[1-7][0-9a-f]{7}\b", theirs)
