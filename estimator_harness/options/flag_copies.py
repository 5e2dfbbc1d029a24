"""Finds the global variables into which a script has copied one of its absl flags at import."""

import ast
import inspect
import sys

from absl import flags


def find_copying_statement(name: str, flag_values: flags.FlagValues) -> str | None:
    """Returns a statement such as `RATE = FLAGS.rate` that the flag's defining module has run, or None."""
    defined_in = flag_values.find_module_defining_flag(name)
    module = sys.modules.get("__main__" if defined_in == sys.argv[0] else defined_in or "")
    try:
        statements = ast.parse(inspect.getsource(module)).body if module else []
    except (OSError, TypeError):  # A notebook has no source file.
        return None
    variables = vars(module) if module else {}
    for statement in statements:
        match statement:
            case ast.Assign([ast.Name(target)], value) | ast.AnnAssign(ast.Name(target), _, ast.expr() as value):
                if target in variables and _reads(value, name):
                    return ast.unparse(statement)
    return None


def _reads(node: ast.AST, name: str) -> bool:
    match node:
        case ast.Lambda():
            return False
        case ast.Attribute(ast.Name("FLAGS") | ast.Attribute(attr="FLAGS"), attribute):
            return attribute == name
    return any(_reads(child, name) for child in ast.iter_child_nodes(node))
