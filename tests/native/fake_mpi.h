#include <stdbool.h>
#include <stdint.h>

/* One rank's view of a window over two. */
typedef struct {
    char *memory[2];
    bool lazy, ignores_flush;
} fake_window;
