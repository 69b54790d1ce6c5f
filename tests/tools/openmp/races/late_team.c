/* A team that starts late, as on a busy machine. It must be the program's first construct. */
#include <omp.h>
#include <unistd.h>

static void racy_after_the_other_team_has_ended(void) {
    static int x;
#pragma omp teams num_teams(2)
    {
        if (omp_get_team_num() == 0)
            usleep(500000);
#pragma omp parallel num_threads(2)
#pragma omp critical
        x++; //! its own team's `critical`
    }
}

int main(void) { racy_after_the_other_team_has_ended(); }
