// Counts the words of a text, and allocates far too often. Profile it, and choose allocations.
#include <algorithm>
#include <iostream>
#include <map>
#include <string>
#include <vector>

struct Word {
    std::string text;
};

static std::vector<Word *> split(const std::string &line) {
    std::vector<Word *> words;
    for (size_t start = 0; start < line.size();) {
        size_t end = std::min(line.find(' ', start), line.size());
        Word *word = new Word;
        word->text = line.substr(start, end - start);
        words.push_back(word);
        start = end + 1;
    }
    return words;
}

int main() {
    const std::vector<std::string> lines(500, "the quick brown fox jumps over the lazy dog");
    std::map<std::string, int> counts;
    for (const std::string &line : lines) {
        for (Word *word : split(line)) {
            counts[word->text]++;
            delete word;
        }
    }
    std::cout << counts.size() << " different words\n";
}
