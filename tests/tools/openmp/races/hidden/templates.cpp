// Races that only the rewritten copy shows. A marked line races.
#include <vector>

template <class T> static void racy_running_sum(std::vector<T> &values) {
    T *data = values.data();
#pragma omp simd safelen(2 * sizeof(T))
    for (int i = 1; i < 24; i++)
        data[i] += data[i - 1]; //!
}

template <class T> static T correct_target_teams(std::vector<T> &values) {
    T *data = values.data(), total = 0;
#pragma omp target teams distribute parallel for map(data[0 : 24], total)
    for (int i = 0; i < 24; i++) {
        std::vector<T> own(2, data[i]);
        if (i % 2)
#pragma omp atomic
            total += own[0];
        else
            data[i] = own[1];
    }
    return total;
}

int main() {
    std::vector<int> values(24);
    racy_running_sum(values);
    correct_target_teams(values);
}
