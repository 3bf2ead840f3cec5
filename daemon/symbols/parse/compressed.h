/* One debug section, in whichever way it is compressed. */
#pragma once

#include "daemon/symbols/parse/elf.h"

/* The bytes of ".debug_NAME". Empty if there are none. If they are a copy, *ret_copy is to be
 * freed. */
struct elf_bytes elf_debug_section(Elf *elf, const char *name, void **ret_copy);
