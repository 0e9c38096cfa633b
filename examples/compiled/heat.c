/* The heat equation, with its time loop in C. heat.py builds and runs it. */
#include <pgashalo.h>
#include <stdio.h>

/* Advance rows i0 to i1 and columns j0 to j1. A row has ny cells and two ghosts. */
static void update(int ny, double (*u)[ny + 2], double (*v)[ny + 2], int i0, int i1, int j0, int j1) {
    for (int i = i0; i <= i1; i++)
        for (int j = j0; j <= j1; j++)
            v[i][j] = 0.2 * (u[i][j] + u[i - 1][j] + u[i + 1][j] + u[i][j - 1] + u[i][j + 1]);
}

static int step(int64_t halo, int nx, int ny, void *u, void *v) {
    int done = 0, status = pgashalo_start(halo, &u);
    for (int i = 2; i < nx && !status; i++) { /* these cells need no ghosts */
        update(ny, u, v, i, i, 2, ny - 1);
        if (!done) status = pgashalo_test(halo, &done); /* it keeps a network busy */
    }
    if (status || (status = pgashalo_wait(halo))) return status;
    update(ny, u, v, 1, 1, 1, ny);
    update(ny, u, v, nx, nx, 1, ny);
    update(ny, u, v, 1, nx, 1, 1);
    update(ny, u, v, 1, nx, ny, ny);
    return PGASHALO_SUCCESS;
}

/* Take `pairs` of steps, from u to v and back. */
int heat(int64_t halo, int nx, int ny, double *u, double *v, int pairs) {
    int status = PGASHALO_SUCCESS;
    for (int pair = 0; pair < pairs && !status; pair++)
        if (!(status = step(halo, nx, ny, u, v))) status = step(halo, nx, ny, v, u);
    if (status) fprintf(stderr, "heat: %s\n", pgashalo_error());
    return status;
}
