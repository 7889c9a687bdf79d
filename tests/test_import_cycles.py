"""No module imports itself through others. Imports inside functions and under TYPE_CHECKING count too."""

from graphlib import TopologicalSorter

import grimp


def test_modules_do_not_import_each_other_in_a_circle():
    graph = grimp.build_graph("headwater", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) - {module} for module in graph.modules}
    assert "headwater.sql.tokens.lexer" in imports["headwater.sql.tokens.word_scan"]

    # The CycleError names the modules of a cycle.
    TopologicalSorter(imports).prepare()
