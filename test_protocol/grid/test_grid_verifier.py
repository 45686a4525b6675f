"""The verifier accepts exactly the programs that the literal interpreter can run."""

import pytest
from hypothesis import given, settings

from sutro_check.errors import InputError
from sutro_check.gridmodel import Builder
from sutro_check.gridmodel.serial.literal import LiteralRun
from sutro_check.gridmodel.serial.nodes import Instruction, Loop, Operand, Region, SerialListing
from sutro_check.gridmodel.serial.program import SerialProgram
from sutro_check.testing.grid_programs import corner_tape, listings

TAPE = corner_tape(10_000)


def fault(attempt, *arguments):
    """The place at which the attempt is refused, if it is."""
    try:
        attempt(*arguments)
    except InputError as error:
        return str(error).partition(":")[0]
    return None


@pytest.mark.fast
@given(listings(zeroed=0.7))
def test_the_proof_names_the_first_unwritten_read_that_a_run_would_meet(listing):
    assert fault(SerialProgram, listing) == fault(LiteralRun, listing, TAPE)


@pytest.mark.fast
@given(listings(strays=0.03))
def test_the_verifier_refuses_just_the_programs_that_leave_a_region(listing):
    assert bool(fault(SerialProgram, listing)) == bool(fault(LiteralRun, listing, TAPE))


@pytest.mark.fast
@settings(max_examples=30)
@given(listings(zeroed=0.7))
def test_the_proof_names_the_same_read_in_a_program_too_long_for_int32(listing):
    idle = Loop("idle", 10**15, (Instruction("recv", Operand("other")),))
    longer = SerialListing((*listing.regions, Region("other", 1)), (*listing.body, idle))
    assert fault(SerialProgram, longer) == fault(LiteralRun, listing, TAPE)


@pytest.mark.slow
@settings(max_examples=500)
@given(listings(zeroed=0.6))
def test_the_proof_agrees_with_a_run_on_many_more_programs(listing):
    assert fault(SerialProgram, listing) == fault(LiteralRun, listing, TAPE)


def running_sum(lag):
    """Each pass reads what an earlier pass of the same loop wrote."""
    p = Builder()
    x = p.region("x", 1_000_003)
    p.set(x[0], 1.0)
    for _, i in p.loops(10**11, 1_000_000):
        p.copy(x[i + 1], x[i + 1 - lag])
    return p.build()


@pytest.mark.fast
def test_a_read_may_rely_on_an_earlier_pass_but_not_on_its_own_instruction():
    assert running_sum(lag=1).instructions == 10**17 + 1
    with pytest.raises(InputError, match=r"verifier.py:\d+: reads word 1 "):
        running_sum(lag=0)


@pytest.mark.fast
def test_one_word_missed_among_a_million_is_found():
    p = Builder()
    x = p.region("x", 1_000, 1_001)
    p.fill(x[:, ::2], 0.0)
    p.fill(x[:, 3::2], 0.0)
    p.fill(x[:777, 1], 0.0)
    p.fill(x[778:, 1], 0.0)
    for word in p.each(x.T):
        p.send(word)
    with pytest.raises(InputError, match="reads word 777,778 of 'x'"):
        p.build()
