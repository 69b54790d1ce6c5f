! Races that only the rewritten copy shows. A marked line races.
module cases
  use omp_lib
  implicit none
  integer, parameter :: n = 24
  integer :: a(n + 8) = 0, grid(n + 8, 4) = 0
contains
  subroutine racy_lanes
    integer :: i, t
    !$omp simd
    do i = 1, n
      t = a(i) !!
      a(i + 1) = t + 1 !!
    end do
    !$omp end simd
  end subroutine

  subroutine racy_safelen_in_a_region
    integer :: i, column
    !$omp parallel do
    do column = 1, 4
      !$omp simd safelen(3)
      do i = 1, n
        grid(i + 2, column) = grid(i, column) !!
      end do
    end do
    !$omp end parallel do
  end subroutine

  subroutine correct_safelen
    integer :: i, t
    !$omp simd safelen(3)
    do i = 1, n
      t = a(i)
      a(i + 4) = t
    end do
  end subroutine

  subroutine racy_target_teams
    integer :: i
    !$omp target teams distribute map(tofrom: a)
    do i = 1, n
      a(i + 1) = a(i) !!
    end do
    !$omp end target teams distribute
  end subroutine

  subroutine correct_target_teams
    integer :: i, j, total
    total = 0
    !$omp target map(tofrom: total, grid)
    !$omp teams distribute &
    !$omp& reduction(+:total)
    do j = 1, 4
      do i = 1, n
        grid(i, j) = 1
      end do
      !$omp parallel do reduction(+:total)
      do i = 1, n
        total = total + grid(i, j)
      end do
    end do
    !$omp end teams distribute
    !$omp end target
    if (total /= 4*n) error stop
  end subroutine

  subroutine racy_update_against_a_read
    integer :: count, seen
    count = 0
    !$omp parallel private(seen)
    !$omp atomic
    count = count + 1 !!
    seen = count !!
    !$omp end parallel
  end subroutine

  subroutine correct_atomics
    integer :: count, own
    count = 0
    !$omp parallel private(own) num_threads(4)
    !$omp atomic capture
    count = count + 1
    own = count
    !$omp end atomic
    !$omp atomic
    count = count + &
            1
    a(own) = 1
    !$omp atomic read
    own = count
    !$omp end parallel
  end subroutine
end module

program loops
  use cases
  call racy_lanes
  call racy_safelen_in_a_region
  call correct_safelen
  call racy_target_teams
  call correct_target_teams
  call racy_update_against_a_read
  call correct_atomics
end program
