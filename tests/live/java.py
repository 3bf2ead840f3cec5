"""JDKs, and the programs that they run."""
import re
from pathlib import Path

from harness import require, run
from harness.conda import conda
from live.languages import PROGRAMS
from live.names import compile_program

SHAPES = PROGRAMS / "Shapes.java"
CALLBACK = """#include <jni.h>
JNIEXPORT void JNICALL Java_com_shop_Shapes_callBack(JNIEnv *env, jclass shapes)
{
    (*env)->CallStaticVoidMethod(env, shapes, (*env)->GetStaticMethodID(env, shapes, "compare", "()V"));
    (*env)->ExceptionCheck(env); /* This keeps the call above from being a jump. */
}"""


def build_shapes(folder):
    """Classes that every version runs, and their JNI library."""
    javac = Path(require("javac")).resolve()
    run([javac, "-J-XX:TieredStopAtLevel=1", "-encoding", "UTF-8", "--release", "8", "-d", folder, SHAPES,
         PROGRAMS / "Compile.java"])
    include = javac.parents[1] / "include"
    compile_program(folder / "libcallback.so", CALLBACK, "-shared", "-fPIC", f"-I{include}", f"-I{include}/linux")
    return folder


class Jdk:
    def __init__(self, version, shapes):
        self.bin = Path(require("javac")).resolve().parent if version == "debian" else conda(
            f"openjdk-{version}", f"openjdk={version}")
        self.shapes = shapes

    @property
    def version(self):
        """Such as "17.0.15"."""
        return re.search(r'(?m)^JAVA_VERSION="(.*)"', (self.bin.parent / "release").read_text())[1]

    def runs(self, *arguments, options=()):
        return [self.bin / "java", "-XX:-UsePerfData", "-XX:CompileCommand=quiet", *options,
                f"-Dlibrary={self.shapes}/libcallback.so", "-cp", self.shapes, "com.shop.Shapes", *arguments]

    def runs_javac(self, output, *options):
        """Compiles until its input ends."""
        return [self.bin / "java", "-XX:-UsePerfData", *options, "-cp", self.shapes, "Compile", "-encoding", "UTF-8",
                "-d", output, SHAPES]
