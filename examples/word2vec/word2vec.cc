// Paddle's classic example: a model that reads four words and predicts the fifth, on one thread and on
// several.
//
//   word2vec MODEL_FOLDER [WORD WORD WORD WORD]
#include <algorithm>
#include <fstream>
#include <future>
#include <iomanip>
#include <iostream>
#include <iterator>
#include <stdexcept>

#include "paddle_inference_api.h"

namespace {

using Words = std::vector<std::string>;

const size_t kContextWords = 4;
const size_t kLongestSentence = 20;

struct Prediction {
  std::string word;
  float probability;
};

Words read_words(std::istream&& text) {
  return Words(std::istream_iterator<std::string>(text), std::istream_iterator<std::string>());
}

std::string join(const Words& words) {
  std::string text;
  for (const std::string& word : words) text += (text.empty() ? "" : " ") + word;
  return text;
}

int64_t id_of(const std::string& word, const Words& vocabulary) {
  const auto found = std::find(vocabulary.begin(), vocabulary.end(), word);
  if (found == vocabulary.end())
    throw std::runtime_error("\"" + word + "\" is not in the model's vocabulary.txt");
  return found - vocabulary.begin();
}

// The likeliest successor of the last four words.
Prediction predict(paddle::PaddlePredictor& predictor, const Words& vocabulary, const Words& words) {
  int64_t ids[kContextWords];
  std::vector<paddle::PaddleTensor> inputs(kContextWords);
  for (size_t i = 0; i < kContextWords; ++i) {
    ids[i] = id_of(words[words.size() - kContextWords + i], vocabulary);
    inputs[i].shape = {1, 1};
    inputs[i].data = paddle::PaddleBuf(&ids[i], sizeof(ids[i]));
    inputs[i].dtype = paddle::PaddleDType::INT64;
  }

  std::vector<paddle::PaddleTensor> outputs;
  if (!predictor.Run(inputs, &outputs)) throw std::runtime_error("the model does not take four words");

  const auto* probabilities = static_cast<const float*>(outputs[0].data.data());
  const float* best =
      std::max_element(probabilities, probabilities + outputs[0].data.length() / sizeof(float));
  return {vocabulary.at(best - probabilities), *best};
}

std::string finish_sentence(paddle::PaddlePredictor& predictor, const Words& vocabulary, Words words) {
  while (words.back() != "." && words.size() < kLongestSentence) {
    words.push_back(predict(predictor, vocabulary, words).word);
  }
  return join(words);
}

void demonstrate(const std::string& folder, const std::vector<Words>& openings) {
  paddle::NativeConfig config;
  config.model_dir = folder;
  config.use_gpu = false;
  const auto predictor = paddle::CreatePaddlePredictor<paddle::NativeConfig>(config);
  if (!predictor) throw std::runtime_error("the model's folder is not named");
  const Words vocabulary = read_words(std::ifstream(folder + "/vocabulary.txt"));

  std::cout << "The next word, on one thread:\n" << std::left << std::fixed << std::setprecision(3);
  for (const Words& opening : openings) {
    const Prediction next = predict(*predictor, vocabulary, opening);
    std::cout << "  " << std::setw(28) << join(opening) << " -> " << std::setw(10) << next.word << ' '
              << next.probability << '\n';
  }

  std::cout << "\nWhole sentences, each on a thread with its own clone:\n";
  std::vector<std::future<std::string>> sentences;
  sentences.reserve(openings.size());
  for (const Words& opening : openings) {
    sentences.push_back(std::async(std::launch::async, [&predictor, &vocabulary, opening] {
      return finish_sentence(*predictor->Clone(), vocabulary, opening);
    }));
  }
  for (std::future<std::string>& sentence : sentences) std::cout << "  " << sentence.get() << '\n';
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2 && argc != 2 + kContextWords) {
    std::cerr << "usage: word2vec MODEL_FOLDER [WORD WORD WORD WORD]\n";
    return 2;
  }
  try {
    std::vector<Words> openings = {{"an", "oarlock", "holds", "the"},
                                   {"the", "tide", "turns", "at"},
                                   {"a", "heron", "stands", "in"},
                                   {"eight", "oars", "strike", "the"}};
    if (argc > 2) openings = {Words(argv + 2, argv + argc)};
    demonstrate(argv[1], openings);
  } catch (const std::exception& error) {
    std::cerr << "word2vec: " << error.what() << '\n';
    return 1;
  }
  return 0;
}
