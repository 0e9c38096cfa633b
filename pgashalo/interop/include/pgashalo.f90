! Drives pgashalo's exchanges and segments from Fortran. pgashalo.h describes each function.
!
! Compile this file with your own. Ranks, offsets, slots and queues count from 0, as in Python.
module pgashalo
    use, intrinsic :: iso_c_binding, only: c_char, c_double, c_f_pointer, c_int, c_int32_t, &
                                           c_int64_t, c_ptr, c_size_t
    implicit none
    private :: c_char, c_double, c_f_pointer, c_int, c_int32_t, c_int64_t, c_ptr, c_size_t

    enum, bind(c)
        enumerator :: PGASHALO_SUCCESS, PGASHALO_TIMEOUT, PGASHALO_RANK_LEFT, &
                      PGASHALO_BAD_HANDLE, PGASHALO_BAD_CALL, PGASHALO_FAILED
    end enum

    enum, bind(c)
        enumerator :: PGASHALO_REPLACE, PGASHALO_SUM, PGASHALO_MIN, PGASHALO_MAX, PGASHALO_PROD
    end enum

    ! `arrays` is a list such as [c_loc(u), c_loc(v)]. Without it, the halo's own are meant.
    interface
        integer(c_int) function pgashalo_exchange(handle, arrays) bind(c)
            import
            integer(c_int64_t), value :: handle
            type(c_ptr), intent(in), optional :: arrays(*)
        end function

        integer(c_int) function pgashalo_start(handle, arrays) bind(c)
            import
            integer(c_int64_t), value :: handle
            type(c_ptr), intent(in), optional :: arrays(*)
        end function

        integer(c_int) function pgashalo_test(handle, done) bind(c)
            import
            integer(c_int64_t), value :: handle
            integer(c_int), intent(out) :: done
        end function

        integer(c_int) function pgashalo_wait(handle) bind(c)
            import
            integer(c_int64_t), value :: handle
        end function

        integer(c_int) function pgashalo_wait_for(handle, seconds) bind(c)
            import
            integer(c_int64_t), value :: handle
            real(c_double), value :: seconds
        end function

        integer(c_int) function pgashalo_accumulate(handle, op, arrays) bind(c)
            import
            integer(c_int64_t), value :: handle
            integer(c_int), value :: op
            type(c_ptr), intent(in), optional :: arrays(*)
        end function

        integer(c_int) function pgashalo_start_accumulate(handle, op, arrays) bind(c)
            import
            integer(c_int64_t), value :: handle
            integer(c_int), value :: op
            type(c_ptr), intent(in), optional :: arrays(*)
        end function
    end interface

    ! A source or a target is given by c_loc, so that the compiler can make no temporary copy of it.
    interface
        integer(c_int) function pgashalo_write(handle, rank, offset, source, bytes, queue) bind(c)
            import
            integer(c_int64_t), value :: handle, offset, bytes
            integer(c_int), value :: rank, queue
            type(c_ptr), value :: source
        end function

        integer(c_int) function pgashalo_write_notify(handle, rank, offset, source, bytes, slot, &
                                                      value, queue) bind(c)
            import
            integer(c_int64_t), value :: handle, offset, bytes, slot
            integer(c_int), value :: rank, queue
            type(c_ptr), value :: source
            integer(c_int32_t), value :: value
        end function

        integer(c_int) function pgashalo_notify(handle, rank, slot, value, queue) bind(c)
            import
            integer(c_int64_t), value :: handle, slot
            integer(c_int), value :: rank, queue
            integer(c_int32_t), value :: value
        end function

        integer(c_int) function pgashalo_read(handle, rank, offset, target, bytes, queue) bind(c)
            import
            integer(c_int64_t), value :: handle, offset, bytes
            integer(c_int), value :: rank, queue
            type(c_ptr), value :: target
        end function

        integer(c_int) function pgashalo_waitsome(handle, first, count, slot) bind(c)
            import
            integer(c_int64_t), value :: handle, first, count
            integer(c_int64_t), intent(out) :: slot
        end function

        integer(c_int) function pgashalo_reset(handle, slot, value) bind(c)
            import
            integer(c_int64_t), value :: handle, slot
            integer(c_int32_t), intent(out), optional :: value
        end function

        integer(c_int) function pgashalo_wait_queue(handle, queue) bind(c)
            import
            integer(c_int64_t), value :: handle
            integer(c_int), value :: queue
        end function
    end interface

contains

    ! The message for this thread's last call that failed.
    function pgashalo_error() result(text)
        character(:), allocatable :: text
        character(kind=c_char), pointer :: letters(:)
        interface
            type(c_ptr) function message() bind(c, name="pgashalo_error")
                import
            end function

            integer(c_size_t) function strlen(string) bind(c)
                import
                type(c_ptr), value :: string
            end function
        end interface

        call c_f_pointer(message(), letters, [strlen(message())])
        allocate (character(size(letters)) :: text)
        text = transfer(letters, text)
    end function
end module
