/* What Python sees of the C core. The cffi build reads this file. */
#ifndef PGASHALO_API_H
#define PGASHALO_API_H
#include <stdint.h>
#endif
