import functools

PERSONAL = ("medico", "enfermera")


def solo_personal(funcion):
    @functools.wraps(funcion)
    def envoltura(usuario, *args):
        if usuario["rol"] not in PERSONAL:
            raise PermissionError(usuario["nombre"])
        return funcion(usuario, *args)

    return envoltura


def pedir_confirmacion(pregunta):
    return input(pregunta) == "sí"
