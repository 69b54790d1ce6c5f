c     Races that only the rewritten copy shows. A marked line races.
      subroutine racy_lanes(a)
      integer a(25), i, t
c$omp simd
c$omp+private(t)
      do i = 1, 24
        t = a(i) !!
        a(i + 1) = t !!
      end do
c$omp end simd
      end

      subroutine correct_lanes(a)
      integer a(25), i, t
c$omp simd
      do 10 i = 1, 24
        t = 1 +
     &      a(i)
        a(i) = t
   10 continue
      end

      subroutine racy_update_against_a_read(n)
      integer n, seen
c$omp parallel private(seen)
c$omp atomic
      n = n + 1 !!
      seen = n !!
c$omp end parallel
      end

      program fixed
      integer a(25)
      a = 0
      call racy_lanes(a)
      call correct_lanes(a)
      call racy_update_against_a_read(a(1))
      end
