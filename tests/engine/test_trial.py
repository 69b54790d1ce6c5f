from lsprotocol import types

PROGRAM = """
    #define N 24
    static double a[N][N], b[N][N], c[N][N], sums[N * N];
    int main(void) {
        int i, j, k;
        double cell, total = 0;
        for (i = 0; i < N; i++)
            for (j = 0; j < N; j++) {
                cell = 0;
                for (k = 0; k < N; k++)
                    cell += a[i][k] * b[k][j];
                c[i][j] = cell;
                total += cell;
            }
        for (int n = 1; n < N * N; n++)
            sums[n] += sums[n - 1];
        for (int n = 0; n < N; n++)
            if (sums[n] > 1) break;
        return total != 0;
    }
"""


async def test_a_matrix_products_outer_loop_is_offered_with_its_clauses(editor, project):
    edits = []

    @editor.client.feature(types.WORKSPACE_APPLY_EDIT)
    def apply(params):
        edits.append(params)
        return types.ApplyWorkspaceEditResult(applied=True)

    await editor.start()
    editor.open("main.c", PROGRAM)
    await editor.run("main.c", tool="profile")
    (action,) = [each for each in await editor.actions("main.c", 6) if "in parallel" in each.title]
    editor.client.answers.append("Add")
    before = project.read("main.c")
    assert "holds for the input" in await editor.run(command="tryParallel", **action.arguments[0])
    await editor.until(lambda: edits)
    editor.apply("main.c", edits[0])
    directive = editor.buffers["main.c"].split("\n")[5]
    assert directive.startswith("    #pragma omp parallel for ")
    clauses = {"private(j)", "private(k)", "private(cell)", "reduction(+:total)"}
    assert set(directive.split()[4:]) == clauses
    assert project.read("main.c") == before


def test_a_prefix_sum_is_refused_with_its_two_accesses(project):
    project.write("main.c", PROGRAM)
    ran = project.cli("try-parallel", "main.c", 14)
    assert ran.code == 1
    assert "main.c:15:9: information: If the loop on line 14 were parallel" in ran.out
    assert "main.c:15:9: note: thread" in ran.out
    assert "depend on each other" in ran.out


def test_a_loop_that_openmp_does_not_take_is_refused_with_the_reason(project):
    project.write("main.c", PROGRAM)
    ran = project.cli("try-parallel", "main.c", 16)
    assert (ran.code, "break statement" in ran.out) == (1, True)
    assert "No loop" in project.cli("try-parallel", "main.c", 4).err


def test_the_offered_edit_keeps_what_the_program_prints(project):
    project.write(
        "main.c",
        """
        #include <stdio.h>
        int p[64], i, g;
        static int twice(void) { return 2 * g; }
        int main(void) {
            for (i = 0; i < 64; i++)
                p[i] = i;
            printf("filled %d\\n", i);
            for (int n = 0; n < 64; n++) {
                g = n;
                p[n] = g + twice();
            }
            for (int n = 0; n < 64; n++)
                printf("%d\\n", p[n]);
        }
        """,
    )
    counter, in_a_callee, printing = (project.cli("try-parallel", "main.c", n) for n in (5, 8, 12))
    assert (counter.code, "lastprivate(i)" in counter.out) == (0, True)
    assert (in_a_callee.code, "depend on each other" in in_a_callee.out) == (1, True)
    assert (printing.code, "no longer prints" in printing.out) == (1, True)


async def test_the_offer_names_the_loop_where_an_edit_has_moved_it(editor):
    async def offered():
        lenses = await editor.lenses("main.c")
        return [(at, c.arguments[0]["line"] + 1) for at, c in lenses if "in parallel" in c.title]

    await editor.start()
    editor.open("main.c", PROGRAM)
    await editor.run("main.c", tool="profile")
    assert (await offered())[0] == (6, 6)
    editor.replace("main.c", "int main", "\n\nint main")
    assert (await offered())[0] == (8, 8)
