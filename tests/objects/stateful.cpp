// An object that the loader must refuse.

extern "C" int count_calls() {
  static int calls = 0;
  return ++calls;
}
