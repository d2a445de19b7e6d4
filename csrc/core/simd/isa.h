#pragma once

#include <string>

namespace hk {

std::string instruction_set();
// Separated by spaces, the fastest last.
std::string supported_instruction_sets();
void use_instruction_set(std::string name);

}  // namespace hk
