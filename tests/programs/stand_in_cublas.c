// With -DLIBRARY, a library with one of cuBLAS's functions. Without, a program that calls it three times.
int cublasSgemm_v2(void);

#ifdef LIBRARY
int cublasSgemm_v2(void) { return 0; }
#else
int main(void) { return cublasSgemm_v2() + cublasSgemm_v2() + cublasSgemm_v2(); }
#endif
