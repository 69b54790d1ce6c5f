! The main constructs in Fortran. A marked line races.
module cases
  use omp_lib
  implicit none
  integer, parameter :: n = 32
  integer :: tally = 0
contains
  subroutine racy_accumulation
    integer :: i
    !$omp parallel do
    do i = 1, n
      tally = tally + i !! `tally` in `omp parallel do`
    end do
  end subroutine

  subroutine correct_reductions
    integer :: i, total, bins(4)
    total = 0
    bins = 0
    !$omp parallel do &
    !$omp& reduction(+:total, bins)
    do i = 1, n
      total = total + i
      bins(mod(i, 4) + 1) = bins(mod(i, 4) + 1) + 1
    end do
  end subroutine

  subroutine racy_dependence
    integer :: i
    real, allocatable :: a(:)
    allocate (a(n + 1), source=0.0)
    !$omp parallel do
    do i = 1, n
      a(i) = a(i + 1) !! `a(i)`
    end do
  end subroutine

  subroutine racy_workshare
    integer :: a(n), b
    !$omp parallel
    !$omp workshare !! in `omp parallel`
    a = 1
    !$omp end workshare nowait
    !$omp single
    b = a(1) !!
    !$omp end single
    !$omp end parallel
  end subroutine

  subroutine correct_workshare
    integer :: a(n), b(n)
    !$omp parallel
    !$omp workshare
    a = 1
    b = a(n:1:-1)
    !$omp end workshare
    !$omp end parallel
  end subroutine

  subroutine racy_sections
    integer :: x
    !$omp parallel sections
    !$omp section
    x = 1 !!
    !$omp section
    x = 2 !!
    !$omp end parallel sections
  end subroutine

  subroutine correct_exclusion
    integer :: w, x, y, z, own
    integer(omp_lock_kind) :: lock
    integer(omp_nest_lock_kind) :: nest
    w = 0; x = 0; y = 0; z = 0
    call omp_init_lock(lock)
    call omp_init_nest_lock(nest)
    !$omp parallel private(own)
    call omp_set_lock(lock)
    x = x + 1
    call omp_unset_lock(lock)
    call omp_set_nest_lock(nest)
    call omp_set_nest_lock(nest)
    y = y + 1
    call omp_unset_nest_lock(nest)
    call omp_unset_nest_lock(nest)
    !$omp critical
    z = z + 1
    !$omp end critical
    !$omp atomic write
    w = 1
    !$omp atomic read
    own = w
    !$omp end parallel
    call omp_destroy_lock(lock)
    call omp_destroy_nest_lock(nest)
  end subroutine

  subroutine correct_ordered_output
    integer :: i, x
    character(8) :: text
    x = 0
    !$omp parallel do ordered private(text)
    do i = 1, 8
      write (text, '(i0)') i
      print *, text
      !$omp ordered
      x = x + i
      !$omp end ordered
    end do
  end subroutine

  subroutine racy_tasks
    integer :: x
    !$omp parallel
    !$omp single
    !$omp task
    x = 1 !! in `omp task`
    !$omp end task
    !$omp task
    x = 2 !!
    !$omp end task
    !$omp end single
    !$omp end parallel
  end subroutine

  subroutine correct_tasks
    integer :: x
    !$omp parallel
    !$omp single
    !$omp task depend(out: x)
    x = 1
    !$omp end task
    !$omp task depend(inout: x)
    x = x + 1
    !$omp end task
    !$omp taskwait
    if (x /= 2) error stop
    !$omp end single
    !$omp end parallel
  end subroutine

  subroutine post(flag)
    integer :: flag
    !$omp atomic write seq_cst
    flag = 1
  end subroutine

  subroutine await(wanted)
    integer :: wanted, seen
    do
      !$omp atomic read seq_cst
      seen = wanted
      if (seen == 1) exit
    end do
  end subroutine

  subroutine correct_flag_in_other_subroutines
    integer :: x, ready
    ready = 0
    !$omp parallel num_threads(2)
    if (omp_get_thread_num() == 1) then
      x = 1
      call post(ready)
    else
      call await(READY)
      x = x + 1
    end if
    !$omp end parallel
  end subroutine

  subroutine correct_simd_counter
    integer :: i, j, total, a(n, 4)
    !$omp parallel do private(total)
    do j = 1, 4
      total = 0
      !$omp simd reduction(+:total)
      do i = 1, n
        a(i, j) = i
        total = total + i
      end do
    end do
  end subroutine

  subroutine racy_teams
    integer :: i, a(n + 1)
    a = 0
    !$omp teams distribute
    do i = 1, n
      a(i + 1) = a(i) !! in `omp teams distribute`
    end do
  end subroutine
end module

program constructs
  use cases
  call racy_accumulation
  call correct_reductions
  call racy_dependence
  call racy_workshare
  call correct_workshare
  call racy_sections
  call correct_exclusion
  call correct_ordered_output
  call racy_tasks
  call correct_tasks
  call correct_flag_in_other_subroutines
  call correct_simd_counter
  call racy_teams
end program
