// Containers, members, templates and copy constructors. A marked line races.
#include <iostream>
#include <map>
#include <string>
#include <vector>

struct Tally {
    long total = 0;
    void add_all(const std::vector<int> &values) {
#pragma omp parallel for
        for (int value : values)
            total += value; //! `total` in `omp parallel for`
    }
};

static void racy_member() { Tally().add_all(std::vector<int>(16, 1)); }

static void racy_push_back() {
    std::vector<int> values;
    values.reserve(64);
#pragma omp parallel for
    for (int i = 0; i < 8; i++)
        values.push_back(i); //!
}

static void correct_containers() {
    std::map<int, std::string> names;
    std::vector<std::string> texts(8);
#pragma omp parallel for
    for (int i = 0; i < 8; i++) {
        texts[i] = std::string(40, 'a');
#pragma omp critical
        {
            names[i] = texts[i];
            std::cout << i << std::endl;
        }
    }
}

static void correct_declared_reduction() {
#pragma omp declare reduction(join : std::string : omp_out += omp_in)
    std::string all;
#pragma omp parallel for reduction(join : all)
    for (int i = 0; i < 64; i++)
        all += 'x';
}

static void correct_copied_into_tasks() {
    std::vector<size_t> sizes(4);
#pragma omp parallel
#pragma omp single
    {
        std::string text(40, 'a');
        for (int i = 0; i < 4; i++) {
#pragma omp task firstprivate(text)
            sizes[i] = text.size();
            text += 'b';
        }
    }
}

static void racy_reference_in_task() {
    int count = 0;
    auto bump = [&count] {
        count++; //!
    };
#pragma omp parallel
#pragma omp single
    for (int i = 0; i < 2; i++) {
#pragma omp task
        bump();
    }
}

int main() {
    racy_member();
    racy_push_back();
    correct_containers();
    correct_declared_reduction();
    correct_copied_into_tasks();
    racy_reference_in_task();
}
