"""An argparse parser as a workload's flags gives the values that the parser itself would."""

import argparse
from pathlib import Path

import pytest

from estimator_harness import UsageError, Workload
from estimator_harness.commands.help import flag_help
from estimator_harness.options.values import as_assignment


def yes_or_no(text):
    return text.lower() in ("on", "true")


def positive(text):
    if float(text) <= 0:
        raise argparse.ArgumentTypeError("it must be positive.")
    return float(text)


def new_parser():
    parser = argparse.ArgumentParser()
    parser.add_argument("-lr", "--learning-rate", dest="rate", type=float, default="1e-3", help="Now %(default)s.")
    parser.add_argument("--name", required=True)
    parser.add_argument("--depth", type=int, choices=[18, 50], default=18)
    parser.add_argument("--fold", type=int, choices=range(5))
    parser.add_argument("--norm", choices=["batch", "group"], default="batch")
    parser.add_argument("-v", "--verbose", action="store_true")
    parser.add_argument("--no-shuffle", dest="shuffle", action="store_false", help="Keeps the order.")
    parser.add_argument("--flip", action="store_false")
    parser.add_argument("--ema", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--wide", dest="width", action="store_const", const=4, default=1)
    parser.add_argument("--units", type=int, nargs="+", default=[8, 8])
    parser.add_argument("--size", type=float, nargs=2)
    parser.add_argument("--tag", action="append")
    parser.add_argument("--vocabulary", type=Path)
    parser.add_argument("--warm", type=yes_or_no, default=False)
    parser.add_argument("--decay", type=positive, default=1)
    parser.add_argument("--seed", type=int, default=7)
    either = parser.add_mutually_exclusive_group()
    either.add_argument("--adam", action="store_true")
    either.add_argument("--momentum", type=float)
    parser.set_defaults(task="wine")
    return parser


def flags_of(parser):
    return Workload(name="any", flags=parser, model_fn=None, data=None, schedule=None).flag_set()


@pytest.mark.parametrize(
    "line",
    [
        "--name a",
        "--name=a -lr 0.5 --depth 50 --fold 4 --norm group -v --no-shuffle --flip --no-ema --wide --seed 3",
        "--learning-rate=2 --units 1 2 3 --size -1 .5 --tag x --tag y --vocabulary a/b --warm On --decay .5 --name b",
    ],
)
def test_the_values_are_the_parser_s_own_and_can_be_given_again(line):
    expected = {
        n: tuple(v) if isinstance(v, list) else v for n, v in vars(new_parser().parse_args(line.split())).items()
    }
    flag_set = flags_of(new_parser())
    settings = flag_set.parse(line.split())
    assert {name: settings[name] for name in expected} == expected
    again = [as_assignment(name, settings[name]) for name in expected if name != "tag" and settings.was_given(name)]
    assert {**flag_set.parse(again), "tag": settings.tag} == settings


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "--name is required"),
        ("--name a --depth 34", "expected one of 18, 50"),
        ("--name a --fold 5", "from 0 to 4"),
        ("--name a --norm grup", "expected one of batch, group"),
        ("--name a --size 1", r"--size has 1 value\(s\). Give 2."),
        ("--name a --decay -1", "--decay=-1: it must be positive."),
        ("--name a --adam --momentum 0.9", "--adam and --momentum exclude each other"),
    ],
)
def test_what_the_parser_refuses_is_refused(line, message):
    with pytest.raises(UsageError, match=message):
        flags_of(new_parser()).parse(line.split())


@pytest.mark.parametrize(
    ("name", "arguments", "reason"),
    [
        ("corpus", {}, "it is positional. Declare it as --corpus."),
        ("--level", {"action": "count"}, "its action is _CountAction"),
        ("--level", {"nargs": "?", "const": 1}, "it has nargs="),
        ("--level", {"type": argparse.FileType()}, "it opens a file"),
        ("--level", {"type": lambda text: text.split(":")}, "the type of its value is unknown"),
        ("--level", {"type": lambda text: float(text) / 100, "default": 0.1}, "its type function does not accept"),
    ],
)
def test_an_argument_that_no_flag_can_stand_for_is_named(name, arguments, reason):
    parser = argparse.ArgumentParser()
    parser.add_argument(name, **arguments)
    with pytest.raises(UsageError, match=f"{name} cannot become a flag, because {reason}"):
        flags_of([parser]).parse(["--level=5"])


def test_the_help_has_the_parser_s_texts_and_short_names():
    text = " ".join(flag_help("any", "", flags_of(new_parser()).specs.values(), full=True).split())
    assert "--rate=0.001 Now 1e-3. (-lr)" in text
    assert "--shuffle=true --no-shuffle sets it to false: Keeps the order." in text
