"""Flagfile lines as people type them, and whole flagfiles as absl writes them."""

import enum
import shlex

import pytest
import tensorflow  # noqa: F401 (It adds flags of its own to absl's.)
from absl import app, flags  # noqa: F401
from hypothesis import given, settings
from hypothesis import strategies as st

from estimator_harness import UsageError
from estimator_harness.options.absl_flags import own_flags
from estimator_harness.options.flag_set import FlagSet
from estimator_harness.options.flagfile_lines import split_line
from estimator_harness.options.flagfiles import expand_flagfiles

TEXT = st.text("ab1 -#'\"\\,={}[]é$", max_size=10)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ('--colours red "#00ff00" --seed=3', "--colours|red|#00ff00|--seed=3"),
        ("--colours #fff #00ff00 #ffffff --seed=3 # not --seed=4", "--colours|#fff|#00ff00|#ffffff|--seed=3"),
        ("--seed=3 #--seed=4", "--seed=3"),
        ("--seed=3 # it's \"odd", "--seed=3"),
        ("--note='a # b' --dir=runs/a#1", "--note=a # b|--dir=runs/a#1"),
        ('--note="a --b"', "--note=a --b"),
        (r"--dir=C:\new\data\ --regex \d+ --share=\\host\a", r"--dir=C:\new\data\|--regex|\d+|--share=\\host\a"),
        (r'--dir my\ run --note "a \"b\" C:\c"', r'--dir|my run|--note|a "b" C:\c'),
        ("--a=Jo's --b=Al's", "--a=Jo's|--b=Al's"),
        ("--a=x='y z' --b=''", "--a=x=y z|--b="),
        ('--json={"a": "b # c --d"}', '--json={"a": "b # c --d"}'),
        ('--json={"a":"b", "c": [1]} --seed=3', '--json={"a":"b", "c": [1]}|--seed=3'),
        ('--names="a,b",c d', '--names="a,b",c d'),
        ("--more=--a=1 --b=2", "--more=--a=1 --b=2"),
        ('--note=a 5" disk', '--note=a 5" disk'),
    ],
)
def test_a_line_keeps_its_whole_content(line, words):
    assert split_line(line) == words.split("|")


def in_double_quotes(text):
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


@given(
    st.lists(TEXT, min_size=1), st.sampled_from([shlex.quote, in_double_quotes]), st.sampled_from(["", " # a", " \\"])
)
def test_any_quoted_values_survive_a_line(values, quote, end):
    line = f"--list {' '.join(map(quote, values))} --one={quote(values[0])} --seed=3{end}"
    assert split_line(line) == ["--list", *values, f"--one={values[0]}", "--seed=3"]


class Colour(enum.Enum):
    RED = 1
    DARK_BLUE = 2


def script_flags():
    own = flags.FlagValues()
    flags.DEFINE_string("note", "default", "", flag_values=own, short_name="n")
    flags.DEFINE_string("unset", None, "", flag_values=own)
    flags.DEFINE_list("names", ["default"], "", flag_values=own)
    flags.DEFINE_multi_string("bindings", None, "", flag_values=own)
    flags.DEFINE_alias("gin", "bindings", flag_values=own)
    flags.DEFINE_multi_enum_class("colours", [Colour.RED, Colour.DARK_BLUE], Colour, "", flag_values=own)
    flags.DEFINE_enum_class("colour", Colour.DARK_BLUE, Colour, "", flag_values=own)
    flags.DEFINE_spaceseplist("words", ["a", "b"], "", flag_values=own)
    flags.DEFINE_float("rate", 1e-5, "", flag_values=own)
    flags.DEFINE_bool("amp", True, "", flag_values=own)
    return own


@pytest.fixture(scope="module")
def library_lines():
    """The lines that the installed absl and TensorFlow add to every such file."""
    by_module = flags.FLAGS.flags_by_module_dict()
    modules = [name for name in by_module if name.partition(".")[0] in ("absl", "tensorflow")]
    return "".join(f"{flag.serialize()}\n" for name in modules for flag in by_module[name])


@settings(max_examples=50)
@given(note=TEXT.map(str.strip), items=st.lists(TEXT.map(str.strip), min_size=1, max_size=3), amp=st.booleans())
def test_a_file_that_absl_wrote_gives_the_same_values(tmp_path_factory, library_lines, note, items, amp):
    written, read = script_flags(), script_flags()
    written.note, written.names, written.bindings, written.amp = note, list(filter(None, items)), items, amp
    path = tmp_path_factory.getbasetemp() / "absl.flags"
    path.write_text(library_lines)
    written.append_flags_into_file(str(path))
    flag_set = FlagSet([read])
    flag_set.publish(flag_set.parse([f"--flagfile={path}"]))
    assert {name: read[name].value for name in own_flags(read)} == {n: written[n].value for n in own_flags(written)}


def test_absl_builtin_flags_are_silent_at_their_defaults(tmp_path, library_lines, capsys):
    (tmp_path / "a.flags").write_text(library_lines + "--verbosity=0\n--flagfile=\n--undefok=\n--pdb\n")
    assert "pdb" not in FlagSet([script_flags()]).parse([f"--flagfile={tmp_path / 'a.flags'}"])
    assert [line.split()[1] for line in capsys.readouterr().err.splitlines()] == ["--pdb"]


def test_a_chain_of_flagfiles_has_a_limit(tmp_path):
    for number in range(102):
        (tmp_path / f"{number}.flags").write_text(f"--flagfile={number + 1}.flags")
    with pytest.raises(UsageError, match="more than 100 deep"):
        list(expand_flagfiles([f"--flagfile={tmp_path / '0.flags'}"]))
