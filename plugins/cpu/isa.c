#include "cpu.h"

const struct cpu_isa cpu_isas[] = {{.name = "reference"}, {0}};
const char cpu_isa_choices[] = "auto reference";
