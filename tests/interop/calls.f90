! The checks of calls.c, through the Fortran module.
module calls
    use, intrinsic :: iso_c_binding
    use pgashalo
    implicit none
    integer, parameter :: OK = PGASHALO_SUCCESS
    integer(c_int64_t), parameter :: ONE = 1
    integer(c_int) :: checks, first_failure

contains

    subroutine begin()
        checks = 0
        first_failure = 0
    end subroutine

    subroutine check(condition)
        logical, intent(in) :: condition

        checks = checks + 1
        if (.not. condition .and. first_failure == 0) first_failure = checks
    end subroutine

    integer(c_int) function halo_calls(halo, a, b) bind(c)
        integer(c_int64_t), value :: halo
        type(c_ptr), value :: a, b
        integer(c_int) :: done

        call begin()
        call check(pgashalo_exchange(halo) == OK)
        call check(pgashalo_wait(halo) == PGASHALO_BAD_CALL)
        call check(pgashalo_start(halo, [a]) == OK)
        call check(pgashalo_start(halo, [a]) == PGASHALO_BAD_CALL)
        done = 0
        do while (done == 0 .and. first_failure == 0)
            call check(pgashalo_test(halo, done) == OK)
        end do
        call check(pgashalo_wait(halo) == OK)
        call check(pgashalo_accumulate(halo, PGASHALO_SUM, [b]) == OK)
        call check(pgashalo_start_accumulate(halo, PGASHALO_SUM, [b]) == OK)
        call check(pgashalo_wait_for(halo, -1d0) == PGASHALO_BAD_CALL)
        call check(pgashalo_wait_for(halo, 60d0) == OK)
        halo_calls = first_failure
    end function

    integer(c_int) function time_out(halo) bind(c)
        integer(c_int64_t), value :: halo

        call begin()
        call check(pgashalo_start(halo) == OK)
        call check(pgashalo_wait_for(halo, 0.01d0) == PGASHALO_TIMEOUT)
        call check(index(pgashalo_error(), "waits for rank 1") > 0)
        time_out = first_failure
    end function

    integer(c_int) function refused(handle) bind(c)
        integer(c_int64_t), value :: handle

        call begin()
        call check(pgashalo_exchange(handle) == PGASHALO_BAD_HANDLE)
        call check(pgashalo_notify(handle, 0, 0 * ONE, 1, 0) == PGASHALO_BAD_HANDLE)
        call check(index(pgashalo_error(), "is not the handle of an open Segment") > 0)
        refused = first_failure
    end function

    integer(c_int) function segment_calls(segment, other, values) bind(c)
        integer(c_int64_t), value :: segment
        integer(c_int), value :: other
        real(c_double), target :: values(3)
        integer(c_int64_t), parameter :: BYTES = 8
        integer(c_int64_t) :: slot
        integer(c_int32_t) :: value

        call begin()
        call check(pgashalo_write(segment, other, 0 * ONE, c_loc(values(1)), BYTES, 0) == OK)
        call check(pgashalo_write_notify(segment, other, BYTES, c_loc(values(2)), BYTES, 3 * ONE, 7, 0) == OK)
        call check(pgashalo_write(segment, other, BYTES + 1, c_loc(values), BYTES, 0) == PGASHALO_BAD_CALL)
        call check(pgashalo_waitsome(segment, 0 * ONE, 4 * ONE, slot) == OK)
        call check(pgashalo_reset(segment, slot, value) == OK)
        call check(slot == 3 .and. value == 7)
        call check(pgashalo_wait_queue(segment, 0) == OK)
        call check(pgashalo_read(segment, other, BYTES, c_loc(values(3)), BYTES, 0) == OK)
        call check(pgashalo_wait_queue(segment, 0) == OK)
        call check(pgashalo_notify(segment, other, 5 * ONE, 1, 0) == OK)
        call check(pgashalo_waitsome(segment, 5 * ONE, ONE, slot) == OK)
        call check(pgashalo_reset(segment, slot) == OK)
        segment_calls = first_failure
    end function
end module
