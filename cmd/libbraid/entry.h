/* What the Go side needs from entry.c. */
#include "braid.h"

/* Takes over a message from malloc, as this thread's last error. */
void braid_keep_error(char *message);
char **braid_environ(void);
