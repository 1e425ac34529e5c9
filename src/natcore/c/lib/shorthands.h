#pragma once
#include "natcore.h"

/* The layers of a network, as far as `last`. */
int natcore_stack_of_network(const natcore_network *network, natcore_layer last,
                             natcore_stack *stack);
