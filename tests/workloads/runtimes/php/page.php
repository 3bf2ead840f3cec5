<?php
// A page as a blog would make it: Markdown through Parsedown, in a Twig template.
require '/usr/share/php/Twig/autoload.php';
require '/usr/share/php/Parsedown/autoload.php';

function article(int $number): array
{
    $text = "## Part $number\n\nSome *text* with a [link](https://example.org/$number) and `code`.\n\n"
        . "- one\n- **two**\n\n| a | b |\n|---|---|\n| 1 | 2 |\n\n> quoted\n\n";
    return ['title' => "Article $number", 'html' => (new Parsedown())->text(str_repeat($text, 4))];
}

$twig = new Twig\Environment(new Twig\Loader\ArrayLoader([
    'layout' => '<title>{% block title %}{% endblock %}</title>{% block body %}{% endblock %}',
    'page' => '{% extends "layout" %}{% block title %}Blog{% endblock %}{% block body %}'
        . '{% for article in articles|sort((a, b) => a.title <=> b.title) %}'
        . '<h1>{{ loop.index }}. {{ article.title|upper }}</h1>{{ article.html|raw }}{% endfor %}{% endblock %}',
]));
echo $twig->render('page', ['articles' => array_map('article', range(1, 20))]);
