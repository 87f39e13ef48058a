/* Makes the calls in the file `calls`. Each has the number of a function, those of its inputs and its outputs, the size of
 * each, and then the inputs. It prints the status as a byte and, if that is 0, the outputs. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_BUFFERS = 256 };

int main(void)
{
    FILE *calls = fopen("calls", "rb");
    uint64_t head[3], sizes[MAX_BUFFERS];
    void *buffers[MAX_BUFFERS];
    while (fread(head, sizeof head, 1, calls) == 1) {
        const size_t inputs = (size_t)head[1], all = inputs + (size_t)head[2];
        if (all >= MAX_BUFFERS || fread(sizes, sizeof *sizes, all, calls) != all) return 1;
        sizes[all] = FUNCTIONS[head[0]].scratch;
        /* Each is an allocation of its own, so that the sanitizer sees its ends. What is not written is NaN, and no `bool`. */
        for (size_t i = 0; i <= all; i++) {
            buffers[i] = sizes[i] ? memset(malloc((size_t)sizes[i]), 0xff, (size_t)sizes[i]) : NULL;
            if (i < inputs && sizes[i] && fread(buffers[i], (size_t)sizes[i], 1, calls) != 1) return 1;
        }
        const int status = FUNCTIONS[head[0]].call(buffers);
        putchar(status);
        for (size_t i = 0; i <= all; i++) {
            if (status == 0 && i >= inputs && i < all && sizes[i]) fwrite(buffers[i], (size_t)sizes[i], 1, stdout);
            free(buffers[i]);
        }
    }
    return fclose(calls);
}
