! The heat equation, with its time loop in Fortran. heat.py builds and runs it.
module heat_solver
    use, intrinsic :: iso_c_binding
    use, intrinsic :: iso_fortran_env, only: error_unit
    use pgashalo
    implicit none

contains

    ! Take `pairs` of steps, from u to v and back.
    integer(c_int) function heat(halo, nx, ny, u, v, pairs) result(status) bind(c)
        integer(c_int64_t), value :: halo
        integer(c_int), value :: nx, ny, pairs
        real(c_double), target :: u(0:nx + 1, 0:ny + 1), v(0:nx + 1, 0:ny + 1)
        integer :: pair

        status = PGASHALO_SUCCESS
        do pair = 1, pairs
            if (status == PGASHALO_SUCCESS) status = step(halo, nx, ny, u, v)
            if (status == PGASHALO_SUCCESS) status = step(halo, nx, ny, v, u)
        end do
        if (status /= PGASHALO_SUCCESS) write (error_unit, "(2a)") "heat: ", pgashalo_error()
    end function

    ! `target` tells the compiler that the ghosts of u can change behind its back.
    integer(c_int) function step(halo, nx, ny, u, v) result(status)
        integer(c_int64_t), value :: halo
        integer(c_int), value :: nx, ny
        real(c_double), target :: u(0:nx + 1, 0:ny + 1), v(0:nx + 1, 0:ny + 1)
        integer(c_int) :: done, j

        done = 0
        status = pgashalo_start(halo, [c_loc(u)])
        do j = 2, ny - 1 ! these cells need no ghosts
            call update(2, nx - 1, j, j)
            if (status == PGASHALO_SUCCESS .and. done == 0) status = pgashalo_test(halo, done)
        end do
        if (status == PGASHALO_SUCCESS) status = pgashalo_wait(halo)
        call update(1, 1, 1, ny)
        call update(nx, nx, 1, ny)
        call update(1, nx, 1, 1)
        call update(1, nx, ny, ny)

    contains

        subroutine update(i0, i1, j0, j1)
            integer, value :: i0, i1, j0, j1

            v(i0:i1, j0:j1) = 0.2d0 * (u(i0:i1, j0:j1) &
                + u(i0 - 1:i1 - 1, j0:j1) + u(i0 + 1:i1 + 1, j0:j1) &
                + u(i0:i1, j0 - 1:j1 - 1) + u(i0:i1, j0 + 1:j1 + 1))
        end subroutine
    end function
end module
