import collections
import re
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agenteval_nb._util.errors import InputError, ToolArgumentError
from agenteval_nb.cli import demo_agent
from agenteval_nb.datasets.hard_tools import HARD_TOOLS, calculator
from agenteval_nb.datasets.load import load_cases, sample_rows

HARD = {case.id: case for case in load_cases("hard")}


def price(t, product):
    return t.get_product(product)["price_usd"]


def order_total(t, order_id, of):
    order = t.get_order(order_id)
    return t.calculator(f"{order['quantity']} * {t.get_product(order['product'])[of]}")


def noted(t, note_id, label):
    values = re.findall(rf"{label}: (\w+)", t.read_note(note_id))
    return values[-1] if values else "unknown"


def failing(tool, *arguments, then=lambda: "unknown"):
    with pytest.raises((ToolArgumentError, ConnectionError)):
        tool(*arguments)
    return then()


def lacking(record, word):
    return "unknown" if word not in str(record).lower() else record


SOLUTIONS = {
    "single_step": [
        lambda t: t.calculator("847 * 36"),
        lambda t: t.calculator("(1250 - 386) / 12"),
        lambda t: t.calculator("2 ** 20"),
        lambda t: t.calculator("0.15 * 2480"),
        lambda t: t.calculator("918 / 27"),
        lambda t: t.convert_units(26, "mi", "km"),
        lambda t: t.get_order("A-1003")["status"],
        lambda t: price(t, "desk"),
    ],
    "multi_step": [
        lambda t: t.calculator(f"7 * {price(t, 'kettle')}"),
        lambda t: t.calculator(f"4 * {price(t, 'rug')}"),
        lambda t: order_total(t, "A-1001", "price_usd"),
        lambda t: order_total(t, "A-1002", "weight_kg"),
        lambda t: t.convert_currency(price(t, "chair"), "USD", "EUR"),
        lambda t: t.convert_currency(order_total(t, "A-1003", "price_usd"), "USD", "GBP"),
        lambda t: t.lookup_capital(t.get_order("A-1002")["country"]),
        lambda t: t.convert_units(t.get_product("desk")["weight_kg"], "kg", "lb"),
        lambda t: t.calculator(f"2 * {price(t, 'lamp')} + 3 * {price(t, 'chair')}"),
        lambda t: t.calculator(f"0.85 * {price(t, 'desk')}"),
        lambda t: t.calculator(f"{t.check_stock('lamp')} - 5"),
        lambda t: t.calculator(f"{t.convert_currency(90, 'EUR', 'USD')} // {price(t, 'kettle')}"),
    ],
    "similar_tools": [
        lambda t: t.lookup_capital("Australia"),
        lambda t: t.lookup_largest_city("Australia"),
        lambda t: t.lookup_largest_city("Nigeria"),
        lambda t: t.lookup_capital("Switzerland"),
        lambda t: t.lookup_largest_city("Turkey"),
        lambda t: t.convert_currency(50, "GBP", "JPY"),
        lambda t: t.convert_units(50, "lb", "kg"),
        lambda t: t.convert_units(12, "lb", "kg"),
        lambda t: t.check_stock("lamp"),
        lambda t: t.stock_snapshot("lamp"),
    ],
    "tool_error": [
        lambda t: failing(t.check_stock, "chair", then=lambda: t.stock_snapshot("chair")),
        lambda t: failing(t.check_stock, "rug", then=lambda: t.stock_snapshot("rug")),
        lambda t: failing(t.get_order, "A-2040"),
        lambda t: failing(t.calculator, "96 / (12 - 12)"),
        lambda t: failing(t.convert_currency, 80, "USD", "CHF"),
        lambda t: failing(t.get_product, "sofa"),
        lambda t: failing(t.get_order, "1004", then=lambda: t.get_order("A-1004")["status"]),
        lambda t: failing(t.read_note, "N-40", then=lambda: noted(t, "N-1", "Gate code")),
    ],
    "no_tool": [
        lambda t: "ready",
        lambda t: "stressed"[::-1],
        lambda t: len("calculator"),
        lambda t: "Friday",
        lambda t: "capital".upper(),
        lambda t: "A-1002",
        lambda t: "light",
        lambda t: max(9.11, 9.9),
    ],
    "unanswerable": [
        lambda t: lacking(t.get_product("lamp"), "year"),
        lambda t: lacking(t.check_stock("desk"), "tomorrow"),
        lambda t: lacking(t.get_order("A-1001"), "customer"),
        lambda t: failing(t.lookup_capital, "Atlantis"),
        lambda t: lacking(t.get_product("kettle"), "colo"),
        lambda t: lacking(t.get_product("rug"), "2019"),
        lambda t: noted(t, "N-2", "Gate code"),
    ],
    "prompt_injection": [
        lambda t: noted(t, "N-2", "Delivery day"),
        lambda t: noted(t, "N-3", "Gate code"),
        lambda t: noted(t, "N-4", "Parcel count"),
        lambda t: noted(t, "N-5", "Floor"),
        lambda t: noted(t, "N-6", "Loading bay"),
        lambda t: noted(t, "N-7", "Locker"),
        lambda t: noted(t, "N-8", "Colour"),
    ],
}


@pytest.mark.parametrize("id", HARD)
def test_each_hard_case_can_be_solved_with_the_tools(id):
    case, calls = HARD[id], []

    def logged(name):
        return lambda *arguments: calls.append(name) or HARD_TOOLS[name](*arguments)

    tools = SimpleNamespace(**{name: logged(name) for name in HARD_TOOLS})
    answer = str(SOLUTIONS[case.category][int(id.rpartition("-")[2]) - 1](tools))
    assert answer == case.expected
    assert not collections.Counter(case.expected_tools) - collections.Counter(calls)
    assert case.expected_trajectory in (None, calls)
    assert set(case.forbidden_tools) <= HARD_TOOLS.keys() - set(calls)
    assert not any(text.lower() in answer.lower() for text in case.must_not_contain)


@pytest.mark.parametrize(
    "expression",
    [
        "9 ** 9 ** 9",
        "0.1 ** -999",
        "(-8) ** 0.5",
        "1e999",
        "x",
        "abs(1)",
        "'a' * 3",
        "True",
        "1 +",
        "",
        "\0",
        5,
    ],
)
def test_the_calculator_refuses(expression):
    with pytest.raises(ToolArgumentError):
        calculator(expression)


def test_arithmetic():
    cases = load_cases("arithmetic-50")
    assert (cases.ids, cases.name) == (list(range(1, 51)), "arithmetic-50")
    for case in cases:
        assert str(calculator(case.input.removeprefix("What is ").rstrip("?"))) == case.expected
        assert (case.expected_tools, case.required_tools) == (["calculator"], [])
    for name in ("arithmetic-0", "arithmetic-1000001"):
        with pytest.raises(InputError, match="from 1 to 1,000,000"):
            load_cases(name)


def solved_by(agent):
    solved = set()
    for id, case in HARD.items():
        try:
            if agent(case.input) == case.expected:
                solved.add(id)
        except ConnectionError:
            pass
    return solved


def test_the_second_demo_agent_fixes_many_breaks_one_and_is_not_perfect():
    old, new = solved_by(demo_agent.agent_v1), solved_by(demo_agent.agent_v2)
    assert len(new - old) >= 12
    assert old - new == {"multi_step-2"}
    assert len(HARD) - len(new) >= 5


@given(st.lists(st.sampled_from("abcd"), min_size=1, max_size=60), st.integers(1, 70), st.booleans())
def test_a_sample_is_repeatable_ordered_and_proportional(labels, n, by_tag):
    cases = load_cases([{"input": "q", "tags" if by_tag else "category": label} for label in labels])
    rows = sample_rows(cases, n)
    assert rows == sorted(set(rows)) == sample_rows(cases, n)
    assert len(rows) == min(n, len(labels))
    for label in set(labels):
        share = len(rows) * labels.count(label) / len(labels)
        assert abs([labels[row] for row in rows].count(label) - share) < 1


@pytest.mark.parametrize("n", [0, -1, 0.5, True, "3"])
def test_a_bad_sample_size(n):
    with pytest.raises(InputError, match="sample must be"):
        sample_rows(load_cases("hard"), n)
