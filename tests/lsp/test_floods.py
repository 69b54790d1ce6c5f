async def test_the_worst_of_a_flood_are_shown_with_a_count_of_the_rest(editor):
    leaks = [f"    lost = malloc({size});" for size in range(1, 1201)]
    lines = ["#include <stdlib.h>", "int main(void) {", "    char *volatile lost;", *leaks]
    await editor.start(plug_in=True)
    await editor.check("main.c", "\n".join([*lines, "    lost[1200] = 1;", "    lost = 0;", "}"]))
    write, *shown, rest = editor.diagnostics("main.c")
    assert write.code == "InvalidWrite"
    assert [int(d.message.split()[1].replace(",", "")) for d in shown] == [*range(1200, 201, -1)]
    assert rest.message.startswith("201 more findings not shown")
    assert rest.range.start.line == 1
    assert editor.client.private["valgrind/status"][-1].text == "1,201 findings"
    assert (await editor.ask("tree"))[0].description == "1,201"
    assert (await editor.ask("tree", parent="findings"))[-1].label == rest.message
    assert "201 more findings" in await editor.hover("main.c", 2)
