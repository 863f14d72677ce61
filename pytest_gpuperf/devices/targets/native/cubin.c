/* Kernels that were compiled in this run, by Triton, Inductor or NVRTC: what their ELF files say of them. */
#include "standin.h"
#include <elf.h>

#define FNV_START 0xcbf29ce484222325
#define FATBIN_MAGIC 0xba55ed50
enum { HAS_DATA = 4, STACK_BYTES = 0x12, ARGUMENT = 0x17, REGISTERS = 0x2f, LARGE_ARGUMENT = 0x45 };

static uint64_t hashed(uint64_t hash, const char *bytes, size_t size) {
    while (size--) hash = (hash ^ (unsigned char)*bytes++) * 0x100000001b3;
    return hash;
}

static int begins(const char *text, const char *start) { return !strncmp(text, start, strlen(start)); }

static size_t size_of(const char *image) {
    const Elf64_Ehdr *elf = (const Elf64_Ehdr *)image;
    if (begins(image, ELFMAG)) {
        size_t sections_end = elf->e_shoff + elf->e_shnum * elf->e_shentsize;
        size_t segments_end = elf->e_phoff + elf->e_phnum * elf->e_phentsize;
        return sections_end > segments_end ? sections_end : segments_end;
    }
    return *(const uint32_t *)image == FATBIN_MAGIC ? 16 + ((const uint64_t *)image)[1] : strlen(image) + 1;
}

uint64_t hash_of_image(const char *image) { return hashed(FNV_START, image, size_of(image)); }

/* A record is a form, a kind and a size, and then its data. */
static void read_facts(kernel *it, const char *at, size_t size, const Elf64_Sym *symbols, const char *names) {
    for (const char *end = at + size; at < end; at += 4 + (at[0] == HAS_DATA ? *(const uint16_t *)(at + 2) : 0)) {
        const uint32_t *data = (const uint32_t *)(at + 4);
        int is_figure = at[1] == REGISTERS || at[1] == STACK_BYTES;
        if (is_figure && !strcmp(names + symbols[data[0]].st_name, it->name))
            *(at[1] == REGISTERS ? &it->registers : &it->spilled_bytes) = data[1];
        if ((at[1] == ARGUMENT || at[1] == LARGE_ARGUMENT) && (uint16_t)data[1] < MOST_ARGUMENTS)
            it->argument_bytes[(uint16_t)data[1]] = at[1] == ARGUMENT ? data[2] >> 18 : (uint16_t)data[2];
    }
}

/* Only instructions and constants are hashed. The rest of the file has paths and line numbers. */
static void read_elf(kernel *it, const char *image) {
    const Elf64_Ehdr *elf = (const Elf64_Ehdr *)image;
    const Elf64_Shdr *sections = (const Elf64_Shdr *)(image + elf->e_shoff);
    for (const Elf64_Shdr *each = sections; each < sections + elf->e_shnum; each++) {
        const char *name = image + sections[elf->e_shstrndx].sh_offset + each->sh_name;
        const Elf64_Shdr *table = &sections[each->sh_link];
        if (each->sh_type != SHT_NOBITS && (begins(name, ".text") || begins(name, ".nv.constant")))
            it->code = hashed(it->code, image + each->sh_offset, each->sh_size);
        if (!strcmp(name, ".nv.info") || (begins(name, ".nv.info.") && !strcmp(name + strlen(".nv.info."), it->name)))
            read_facts(it, image + each->sh_offset, each->sh_size, (const Elf64_Sym *)(image + table->sh_offset),
                       image + sections[table->sh_link].sh_offset);
    }
}

int cuModuleLoadData(char **module, const char *image) {
    *module = memcpy(malloc(size_of(image)), image, size_of(image));
    return OK;
}
ALIAS(cuModuleLoadDataEx, cuModuleLoadData);
ALIAS(cuLibraryLoadData, cuModuleLoadData);
ALIAS(cudaLibraryLoadData, cuModuleLoadData);

int cuModuleLoad(char **module, const char *path) {
    FILE *file = fopen(path, "rb");
    if (!file) return NOT_FOUND;
    fseek(file, 0, SEEK_END);
    size_t size = ftell(file);
    rewind(file);
    size_t taken = fread(*module = calloc(size + 1, 1), 1, size, file);
    fclose(file);
    return taken == size ? OK : INVALID_VALUE;
}

int cuModuleUnload(char *module) { free(module); return OK; }

int cuModuleGetFunction(kernel **found, const char *module, const char *name) {
    kernel *it = *found = new_kernel(NULL, strdup(name));
    it->code = FNV_START;
    if (begins(module, ELFMAG)) read_elf(it, module);
    else it->code = hash_of_image(module);
    return OK;
}
ALIAS(cuLibraryGetKernel, cuModuleGetFunction);
ALIAS(cudaLibraryGetKernel, cuModuleGetFunction);
